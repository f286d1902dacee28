#include "tests/bench/load/stream.h"

#include <err.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"
#include "fs/nfs/onc/call.h"

#define NFS_PROGRAM 100003
#define NFS_VERSION 3
#define RPC_VERSION 2
#define RPC_CALL 0
#define LAST_FRAGMENT 0x80000000U
#define HEADER_BYTES_MAX 512 // of a call or a reply, without file data
#define FATTR3_BYTES 84

struct connection {
    const struct load_stream *stream;
    int socket;
    struct random random;
    uint64_t sent;
    uint64_t answered;
    // A call has a slot, which is the low byte of its transaction id.
    uint64_t sent_at[LOAD_DEPTH_MAX];
    uint32_t free_slots[LOAD_DEPTH_MAX];
    uint32_t free_count;
    struct wire_writer output;
    struct wire_writer input;
    uint8_t *data;
};

uint64_t monotonic_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

// ---- Calls

static void put_words(struct wire_writer *writer, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        wire_put_be32(writer, words[i]);
    }
}

static void put_header(struct wire_writer *writer, uint32_t xid, enum nfs3_procedure procedure)
{
    const uint32_t call[] = {xid, RPC_CALL, RPC_VERSION, NFS_PROGRAM, NFS_VERSION, procedure};
    // No stamp or machine name, user and group 0, and no further groups.
    const uint32_t root[] = {AUTH_SYS, 5 * XDR_UNIT, 0, 0, 0, 0, 0, AUTH_NONE, 0};

    put_words(writer, call, ARRAY_LENGTH(call));
    put_words(writer, root, ARRAY_LENGTH(root));
}

// Names come in no order, so that each lands on another page of the tree.
static void put_name(struct wire_writer *writer, uint64_t number)
{
    char name[sizeof "0123456789abcdef"];

    (void)snprintf(name, sizeof name, "%016" PRIx64, hash_mix(number));
    xdr_put_string(writer, name);
}

static void put_range(struct connection *connection, uint64_t number)
{
    const struct workload *workload = connection->stream->workload;
    uint64_t places = workload->file_bytes / workload->io_bytes;
    uint64_t place = workload->is_random ? random_next(&connection->random) : number;

    wire_put_be64(&connection->output, place % places * workload->io_bytes);
    wire_put_be32(&connection->output, workload->io_bytes);
}

// A write's data is not included.
static void put_arguments(struct connection *connection, uint64_t number)
{
    static const uint32_t only_a_mode[] = {GUARDED, 1, 0644, 0, 0, 0, 0, 0};
    const struct load_stream *stream = connection->stream;
    enum nfs3_procedure procedure = stream->workload->procedure;
    struct wire_writer *writer = &connection->output;

    xdr_put_opaque(writer, stream->handle, stream->handle_bytes);
    if (procedure == NFSPROC3_CREATE || procedure == NFSPROC3_LOOKUP) {
        put_name(writer, number);
    } else {
        put_range(connection, number);
    }
    if (procedure == NFSPROC3_CREATE) {
        put_words(writer, only_a_mode, ARRAY_LENGTH(only_a_mode));
    } else if (procedure == NFSPROC3_WRITE) {
        wire_put_be32(writer, FILE_SYNC);
        wire_put_be32(writer, stream->workload->io_bytes);
    }
}

static void send_bytes(struct connection *connection, const uint8_t *bytes, size_t size, int flags)
{
    while (size > 0) {
        ssize_t sent = send(connection->socket, bytes, size, flags | MSG_NOSIGNAL);
        if (sent < 0) {
            err(1, "cannot send a call");
        }
        bytes += sent;
        size -= (size_t)sent;
    }
}

static void flush(struct connection *connection, int flags)
{
    ASSERT(!connection->output.failed);
    send_bytes(connection, connection->output.start, connection->output.size, flags);
    connection->output.size = 0;
}

static void add_call(struct connection *connection)
{
    const struct workload *workload = connection->stream->workload;
    struct wire_writer *writer = &connection->output;
    size_t data_bytes = workload->procedure == NFSPROC3_WRITE ? workload->io_bytes : 0;
    uint32_t slot = connection->free_slots[--connection->free_count];
    struct wire_writer mark = wire_writer(wire_reserve(writer, XDR_UNIT), XDR_UNIT);
    size_t start = writer->size;

    connection->sent_at[slot] = monotonic_now();
    put_header(writer, (uint32_t)connection->sent * LOAD_DEPTH_MAX + slot, workload->procedure);
    put_arguments(connection, workload->first + connection->sent++ * workload->stride);
    wire_put_be32(&mark, LAST_FRAGMENT | (uint32_t)(writer->size - start + data_bytes));
    if (data_bytes > BLOCK_BYTES) {
        flush(connection, MSG_MORE);
        send_bytes(connection, connection->data, data_bytes, 0);
    } else {
        wire_put_bytes(writer, connection->data, data_bytes);
    }
}

// ---- Replies

static void note_duration(struct progress *progress, uint64_t duration)
{
    uint64_t longest = atomic_load(&progress->longest);

    while (duration > longest &&
           !atomic_compare_exchange_weak(&progress->longest, &longest, duration)) {
    }
}

static void take_reply(struct connection *connection, struct wire_reader reply)
{
    const struct load_stream *stream = connection->stream;
    uint32_t slot = wire_get_be32(&reply) % LOAD_DEPTH_MAX;

    wire_take(&reply, XDR_UNIT); // the message's type
    uint32_t refusal = wire_get_be32(&reply);
    wire_take(&reply, 2 * XDR_UNIT); // an empty verifier
    refusal |= wire_get_be32(&reply);
    uint32_t status = wire_get_be32(&reply);
    if (reply.failed || refusal != 0 || connection->answered == connection->sent) {
        errx(1, "the server refused a call, or its reply makes no sense");
    }
    if (status != NFS3_OK) {
        errx(1, "a call failed with NFS status %u", status);
    }
    if (stream->workload->procedure == NFSPROC3_READ) {
        wire_take(&reply, xdr_get_bool(&reply) ? FATTR3_BYTES : 0);
        if (wire_get_be32(&reply) != stream->workload->io_bytes) {
            errx(1, "a read was short");
        }
    }
    note_duration(stream->progress, monotonic_now() - connection->sent_at[slot]);
    atomic_fetch_add(&stream->progress->calls, 1);
    connection->free_slots[connection->free_count++] = slot;
    connection->answered++;
}

// Waits for more bytes, and takes the replies that are whole.
static void receive(struct connection *connection)
{
    struct wire_writer *input = &connection->input;
    ssize_t size =
        recv(connection->socket, input->start + input->size, input->capacity - input->size, 0);

    if (size <= 0) {
        errx(1, "the connection to the server is lost");
    }
    struct wire_reader rest = wire_reader(input->start, input->size + (size_t)size);
    for (;;) {
        struct wire_reader ahead = rest;
        size_t reply_bytes = wire_get_be32(&ahead) & ~LAST_FRAGMENT;
        const uint8_t *reply = wire_take(&ahead, reply_bytes);
        if (ahead.failed) {
            break;
        }
        take_reply(connection, wire_reader(reply, reply_bytes));
        rest = ahead;
    }
    if (rest.next != input->start) {
        memmove(input->start, rest.next, rest.remaining);
    }
    input->size = rest.remaining;
}

// ---- The connection

static int connect_to(struct sockaddr_in server)
{
    int yes = 1;
    int connected = socket(AF_INET, SOCK_STREAM, 0);

    if (connected < 0 || setsockopt(connected, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) != 0 ||
        connect(connected, (struct sockaddr *)&server, sizeof server) != 0) {
        err(1, "cannot connect");
    }
    return connected;
}

void *load_stream_run(void *stream)
{
    struct connection connection = {.stream = stream};
    const struct workload *workload = connection.stream->workload;
    size_t output_bytes = (size_t)workload->depth * (HEADER_BYTES_MAX + BLOCK_BYTES);
    size_t input_bytes = max_u64(workload->io_bytes + HEADER_BYTES_MAX, 256 * KIB);

    connection.socket = connect_to(connection.stream->server);
    connection.random.state = monotonic_now();
    connection.output = wire_writer(memory_allocate(output_bytes), output_bytes);
    connection.input = wire_writer(memory_allocate(input_bytes), input_bytes);
    connection.data = memory_allocate(workload->io_bytes);
    for (uint32_t i = 0; i < workload->io_bytes; i++) {
        connection.data[i] = (uint8_t)random_next(&connection.random);
    }
    for (uint32_t slot = 0; slot < workload->depth; slot++) {
        connection.free_slots[connection.free_count++] = slot;
    }

    while (connection.answered < workload->count) {
        while (connection.free_count > 0 && connection.sent < workload->count) {
            add_call(&connection);
        }
        flush(&connection, 0);
        receive(&connection);
    }

    close(connection.socket);
    free(connection.output.start);
    free(connection.input.start);
    free(connection.data);
    atomic_fetch_add(&connection.stream->progress->streams_done, 1);
    return NULL;
}
