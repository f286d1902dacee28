// Reading. Bytes land in `input`, and small messages are shared out of it. New bytes only ever go
// after `end`, unless nothing else refers to the buffer:
//
//     input: [ handed out | buffered | free ]
//                         start      end
//
// `window` is how much to ask the stream for. It grows while reads come back full, so that many
// small messages share a read. A large message resets it: the next is probably large too, and what
// is read ahead of a large message has to be copied.
//
// Sending. Copied bytes collect in `pack`, and join `queue` as one slice when a reference follows
// them or the batch leaves. The writer fiber and `pack` exist only while there is something to
// send.
#include "net/connection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/sync.h"

#define WINDOW_MIN_BYTES (2 * KIB)
#define WINDOW_MAX_BYTES (128 * KIB)
#define WINDOW_GROWTH 4
#define IDLE_TIME SECOND // after which a large input buffer is given back

#define PACK_BYTES (16 * KIB)
#define COPY_MAX_BYTES 256 // a slice this small is cheaper to copy than to refer to
#define LINGER_TIME (10 * SECOND)

struct connection {
    struct stream *stream;
    size_t references;
    bool broken;
    struct connection_pool *pool;
    struct connection_pool own_pool; // unless it has joined another

    struct slice input;
    size_t start;
    size_t end;
    size_t window;
    uint64_t received_bytes;

    struct payload queue;
    struct slice pack;
    size_t pack_start; // of the bytes that are not in `queue` yet
    size_t pack_end;
    size_t queued_bytes; // with those that are being written
    bool has_writer;
    struct waitlist written;
};

// ---- Lifetime

struct connection *connection_create(struct stream *stream)
{
    struct connection *connection = MEMORY_NEW(struct connection);
    connection->stream = stream;
    connection->references = 1;
    connection->window = WINDOW_MIN_BYTES;
    connection->own_pool.input_limit_bytes = SIZE_MAX;
    connection->pool = &connection->own_pool;
    return connection;
}

void connection_join(struct connection *connection, struct connection_pool *pool)
{
    ASSERT(connection->input.size == 0 && connection->queued_bytes == 0);
    connection->pool = pool;
}

void connection_retain(struct connection *connection)
{
    connection->references++;
}

static void replace_input(struct connection *connection, struct slice input)
{
    connection->pool->input_bytes += input.size - connection->input.size;
    slice_release(&connection->input);
    connection->input = input;
}

static void destroy(struct connection *connection)
{
    stream_close(connection->stream);
    replace_input(connection, (struct slice){0});
    free(connection);
}

static void linger(void *argument)
{
    struct connection *connection = argument;
    if (connection_wait_queued(connection, 0, clock_now() + LINGER_TIME) != 0) {
        connection_shutdown(connection);
    }
    while (connection->has_writer) {
        waitlist_wait(&connection->written);
    }
    destroy(connection);
}

void connection_release(struct connection *connection)
{
    ASSERT(connection->references > 0);
    connection->references--;
    if (connection->references > 0) {
        return;
    }
    if (connection->has_writer) {
        fiber_spawn(linger, connection);
    } else {
        destroy(connection);
    }
}

void connection_shutdown(struct connection *connection)
{
    if (!connection->broken) {
        connection->broken = true;
        stream_shutdown(connection->stream);
        waitlist_wake_all(&connection->written);
    }
}

bool connection_is_broken(const struct connection *connection)
{
    return connection->broken;
}

struct stream *connection_stream(const struct connection *connection)
{
    return connection->stream;
}

// ---- Reading

static size_t buffered_bytes(const struct connection *connection)
{
    return connection->end - connection->start;
}

// Returns a positive count, or an error.
static int64_t receive(struct connection *connection, void *into, size_t capacity,
                       uint64_t deadline)
{
    int64_t count = stream_read(connection->stream, into, capacity, deadline);
    if (connection->broken) {
        return -ECONNRESET;
    }
    if (count > 0) {
        connection->received_bytes += count;
    }
    return count == 0 ? -EPIPE : count;
}

// Leaves room for a message of `size` bytes at `start`, and for a read that is worth its cost.
static void make_room(struct connection *connection, size_t size)
{
    size_t buffered = buffered_bytes(connection);
    if (connection->pool->input_bytes > connection->pool->input_limit_bytes) {
        connection->window = WINDOW_MIN_BYTES;
    }
    if (buffered == 0 && connection->input.size > 0 && slice_is_sole_owner(connection->input)) {
        connection->start = 0;
        connection->end = 0;
    }
    if (connection->start + size <= connection->input.size &&
        connection->input.size - connection->end > connection->window / WINDOW_GROWTH) {
        return;
    }

    struct slice fresh = slice_allocate(max_u64(2 * size, connection->window));
    if (buffered > 0) {
        memcpy(fresh.data, connection->input.data + connection->start, buffered);
    }
    replace_input(connection, fresh);
    connection->start = 0;
    connection->end = buffered;
}

static void shrink_input(struct connection *connection)
{
    replace_input(connection, (struct slice){0});
    connection->start = 0;
    connection->end = 0;
    connection->window = WINDOW_MIN_BYTES;
}

static int read_ahead(struct connection *connection, size_t size, uint64_t deadline)
{
    make_room(connection, size);
    size_t buffered = buffered_bytes(connection);
    size_t wanted = min_u64(connection->input.size - connection->end,
                            max_u64(connection->window, size - buffered));

    uint64_t until = deadline;
    if (buffered == 0 && connection->input.size > max_u64(2 * size, WINDOW_MIN_BYTES)) {
        until = min_u64(deadline, clock_now() + IDLE_TIME);
    }
    int64_t count = receive(connection, connection->input.data + connection->end, wanted, until);
    if (count == -ETIMEDOUT && until < deadline) {
        shrink_input(connection);
        return 0;
    }
    if (count < 0) {
        return (int)count;
    }

    connection->end += count;
    if ((size_t)count == wanted) {
        connection->window = min_u64(connection->window * WINDOW_GROWTH, WINDOW_MAX_BYTES);
    }
    return 0;
}

static int fill(struct connection *connection, size_t size, uint64_t deadline)
{
    int status = connection->broken ? -ECONNRESET : 0;
    while (status == 0 && buffered_bytes(connection) < size) {
        status = read_ahead(connection, size, deadline);
    }
    return status;
}

int connection_peek(struct connection *connection, size_t size, uint64_t deadline,
                    struct wire_reader *bytes)
{
    ASSERT(size > 0 && size <= CONNECTION_LARGE_BYTES);
    int status = fill(connection, size, deadline);
    *bytes = status == 0 ? wire_reader(connection->input.data + connection->start,
                                       buffered_bytes(connection))
                         : wire_reader(NULL, 0);
    return status;
}

void connection_consume(struct connection *connection, size_t size)
{
    ASSERT(size <= buffered_bytes(connection));
    connection->start += size;
}

static int read_large(struct connection *connection, size_t size, uint64_t deadline,
                      struct slice *slice)
{
    if (connection->broken) {
        return -ECONNRESET;
    }
    *slice = slice_allocate(size);
    ASSERT(slice->data != NULL);
    size_t done = min_u64(size, buffered_bytes(connection));
    if (done > 0) {
        memcpy(slice->data, connection->input.data + connection->start, done);
        connection->start += done;
    }
    connection->window = WINDOW_MIN_BYTES;

    while (done < size) {
        int64_t count = receive(connection, slice->data + done, size - done, deadline);
        if (count < 0) {
            slice_release(slice);
            return (int)count;
        }
        done += count;
    }
    return 0;
}

int connection_read(struct connection *connection, size_t size, uint64_t deadline,
                    struct slice *slice)
{
    *slice = (struct slice){0};
    if (size >= CONNECTION_LARGE_BYTES) {
        return read_large(connection, size, deadline, slice);
    }
    int status = fill(connection, size, deadline);
    if (status == 0 && size > 0) {
        *slice = slice_share(connection->input, connection->start, size);
        connection->start += size;
    }
    return status;
}

uint64_t connection_received_bytes(const struct connection *connection)
{
    return connection->received_bytes;
}

// ---- Sending

static void queue_packed(struct connection *connection)
{
    size_t size = connection->pack_end - connection->pack_start;
    if (size > 0) {
        payload_append(&connection->queue,
                       slice_share(connection->pack, connection->pack_start, size));
        connection->pack_start = connection->pack_end;
    }
}

static void replace_pack(struct connection *connection, struct slice pack)
{
    queue_packed(connection);
    slice_release(&connection->pack);
    connection->pack = pack;
    connection->pack_start = 0;
    connection->pack_end = 0;
}

static void write_batches(void *argument)
{
    struct connection *connection = argument;
    while (connection->queued_bytes > 0) {
        fiber_gather();
        queue_packed(connection);
        struct payload batch = connection->queue;
        connection->queue = (struct payload){0};

        if (!connection->broken && stream_write(connection->stream, &batch) != 0) {
            connection_shutdown(connection);
        }
        connection->queued_bytes -= batch.size;
        connection->pool->queued_bytes -= batch.size;
        payload_release(&batch);
        waitlist_wake_all(&connection->written);
    }
    replace_pack(connection, (struct slice){0});
    connection->has_writer = false;
}

static void note_queued(struct connection *connection, size_t size)
{
    connection->queued_bytes += size;
    connection->pool->queued_bytes += size;
    if (!connection->has_writer) {
        connection->has_writer = true;
        fiber_spawn(write_batches, connection);
    }
}

uint8_t *connection_reserve(struct connection *connection, size_t size)
{
    ASSERT(size > 0);
    if (size > connection->pack.size - connection->pack_end) {
        replace_pack(connection, slice_allocate(max_u64(size, PACK_BYTES)));
    }
    uint8_t *room = connection->pack.data + connection->pack_end;
    connection->pack_end += size;
    note_queued(connection, size);
    return room;
}

void connection_send_bytes(struct connection *connection, const void *bytes, size_t size)
{
    if (size > 0) {
        memcpy(connection_reserve(connection, size), bytes, size);
    }
}

void connection_send_payload(struct connection *connection, const struct payload *payload)
{
    const struct slice *slices = payload_slices(payload);
    for (size_t i = 0; i < payload->count; i++) {
        if (slices[i].size <= COPY_MAX_BYTES) {
            connection_send_bytes(connection, slices[i].data, slices[i].size);
        } else {
            queue_packed(connection);
            payload_append(&connection->queue, slice_share(slices[i], 0, slices[i].size));
            note_queued(connection, slices[i].size);
        }
    }
}

size_t connection_queued_bytes(const struct connection *connection)
{
    return connection->queued_bytes;
}

void connection_flush(struct connection *connection)
{
    if (!connection->broken) {
        ASSERT(connection->queued_bytes == 0);
        connection->stream->holds_nothing = true;
        stream_write(connection->stream, &(struct payload){0});
    }
}

int connection_wait_queued(struct connection *connection, size_t limit, uint64_t deadline)
{
    while (!connection->broken && connection->queued_bytes > limit) {
        if (!waitlist_wait_until(&connection->written, deadline)) {
            return -ETIMEDOUT;
        }
    }
    return connection->broken ? -ECONNRESET : 0;
}
