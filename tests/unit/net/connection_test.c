#include "net/connection.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/sync.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

#define SOURCE_BYTES (4 * MIB)

// Reads come from an endless pattern, of which `available` bytes have arrived.
static struct mock {
    struct stream stream;
    size_t available;
    size_t position;
    size_t piece_max;
    size_t reads;
    size_t last_capacity;
    size_t bytes_in_large_reads;
    bool is_ended;

    struct payload written;
    size_t writes;
    bool is_stalled;
    int write_status;

    bool is_shut_down;
    bool is_closed;
    struct waitlist changed;
} mock;

static uint8_t pattern(size_t position)
{
    return (uint8_t)(position * 31 + position / 251);
}

static int64_t mock_read(struct stream *stream, void *into, size_t capacity, uint64_t deadline)
{
    mock.last_capacity = capacity;
    while (mock.position == mock.available && !mock.is_ended && !mock.is_shut_down) {
        if (!waitlist_wait_until(&mock.changed, deadline)) {
            return -ETIMEDOUT;
        }
    }
    size_t size = min_u64(min_u64(capacity, mock.piece_max), mock.available - mock.position);
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)into)[i] = pattern(mock.position++);
    }
    mock.reads++;
    mock.bytes_in_large_reads += size > 128 * KIB ? size : 0;
    return (int64_t)size;
}

static int mock_write(struct stream *stream, const struct payload *payload)
{
    while (mock.is_stalled && !mock.is_shut_down) {
        waitlist_wait(&mock.changed);
    }
    if (mock.is_shut_down) {
        return -ECONNRESET;
    }
    mock.writes++;
    payload_append_range(&mock.written, payload, 0, payload->size);
    return mock.write_status;
}

static void mock_shutdown(struct stream *stream)
{
    mock.is_shut_down = true;
    waitlist_wake_all(&mock.changed);
}

static void mock_close(struct stream *stream)
{
    CHECK(list_is_empty(&mock.changed.waiters));
    CHECK(!mock.is_closed);
    mock.is_closed = true;
}

static struct connection *open_mock(size_t available)
{
    static const struct stream_operations operations = {mock_read, mock_write, mock_shutdown,
                                                        mock_close};
    mock.stream.operations = &operations;
    mock.available = available;
    mock.piece_max = SIZE_MAX;
    return connection_create(&mock.stream);
}

static void check_pattern(struct slice slice, size_t position)
{
    for (size_t i = 0; i < slice.size; i++) {
        CHECK_EQ(slice.data[i], pattern(position + i));
    }
}

FIBER_TEST(many_small_messages_share_a_read)
{
    struct connection *connection = open_mock(SOURCE_BYTES);
    for (size_t i = 0; i < 10000; i++) {
        struct slice message;
        CHECK_EQ(connection_read(connection, 100, NEVER, &message), 0);
        CHECK(!slice_is_sole_owner(message));
        check_pattern(message, i * 100);
        slice_release(&message);
    }
    CHECK(mock.reads < 20);
    connection_release(connection);
}

FIBER_TEST(messages_stay_intact_however_they_are_cut_and_kept)
{
    struct connection *connection = open_mock(SIZE_MAX);
    struct random random = {1};
    struct slice kept[8] = {0};
    size_t kept_at[8] = {0};
    size_t position = 0;

    for (size_t i = 0; i < 3000; i++) {
        mock.piece_max = 1 + random_below(&random, (size_t)1 << random_below(&random, 19));
        size_t size = random_below(&random, (size_t)1 << random_below(&random, 18));
        size_t place = random_below(&random, ARRAY_LENGTH(kept));
        check_pattern(kept[place], kept_at[place]);
        slice_release(&kept[place]);

        CHECK_EQ(connection_read(connection, size, NEVER, &kept[place]), 0);
        CHECK_EQ(kept[place].size, size);
        kept_at[place] = position;
        position += size;
    }
    for (size_t place = 0; place < ARRAY_LENGTH(kept); place++) {
        slice_release(&kept[place]);
    }
    CHECK_EQ(connection_received_bytes(connection), mock.position);
    connection_release(connection);
}

FIBER_TEST(large_payloads_are_aligned_and_hardly_copied)
{
    struct connection *connection = open_mock(SIZE_MAX);
    for (size_t i = 0; i < 8; i++) {
        struct wire_reader header;
        CHECK_EQ(connection_peek(connection, 40, NEVER, &header), 0);
        connection_consume(connection, 40);
        struct slice payload;
        CHECK_EQ(connection_read(connection, MIB, NEVER, &payload), 0);
        CHECK_EQ((uintptr_t)payload.data % BLOCK_BYTES, 0);
        check_pattern(payload, i * (MIB + 40) + 40);
        slice_release(&payload);
    }
    CHECK(mock.bytes_in_large_reads >= 8 * (MIB - BLOCK_BYTES));
    connection_release(connection);
}

FIBER_TEST(an_idle_connection_gives_back_its_large_buffer)
{
    struct connection *connection = open_mock(1000 * KIB);
    struct slice message = {0};
    for (size_t i = 0; i < 1000; i++) {
        slice_release(&message);
        CHECK_EQ(connection_read(connection, KIB, NEVER, &message), 0);
    }
    struct wire_reader bytes;
    CHECK_EQ(connection_peek(connection, 4, clock_now() + 2 * SECOND, &bytes), -ETIMEDOUT);
    CHECK(slice_is_sole_owner(message));
    CHECK(mock.last_capacity <= 2 * KIB);
    slice_release(&message);
    connection_release(connection);
}

FIBER_TEST(a_peek_that_times_out_loses_nothing_and_the_end_is_reported)
{
    struct connection *connection = open_mock(3);
    struct wire_reader bytes;
    CHECK_EQ(connection_peek(connection, 4, clock_now() + MILLISECOND, &bytes), -ETIMEDOUT);
    mock.available = 100;
    mock.is_ended = true;
    struct slice message;
    CHECK_EQ(connection_read(connection, 4, NEVER, &message), 0);
    check_pattern(message, 0);
    slice_release(&message);

    CHECK_EQ(connection_read(connection, MIB, NEVER, &message), -EPIPE);
    CHECK_EQ(message.size, 0);
    connection_release(connection);
    CHECK(mock.is_closed);
}

static void send_word(void *connection)
{
    connection_send_bytes(connection, "word", 4);
}

FIBER_TEST(one_turn_makes_one_write_with_heads_packed_and_payloads_by_reference)
{
    struct connection *connection = open_mock(0);
    struct payload payload = {0};
    payload_append(&payload, slice_allocate(BLOCK_BYTES));
    connection_send_bytes(connection, "head", 4);
    connection_send_payload(connection, &payload);
    for (size_t i = 0; i < 50; i++) {
        fiber_spawn(send_word, connection);
    }
    CHECK_EQ(connection_wait_queued(connection, 0, NEVER), 0);

    CHECK_EQ(mock.writes, 1);
    CHECK_EQ(mock.written.count, 3);
    const struct slice *slices = payload_slices(&mock.written);
    CHECK_BYTES(slices[0].data, "head", 4);
    CHECK(slices[1].data == payload_slices(&payload)->data);
    CHECK_EQ(slices[2].size, 200);
    payload_release(&payload);
    connection_release(connection);
}

FIBER_TEST(a_peer_that_does_not_read_holds_senders_back_and_gets_all_after_release)
{
    struct connection *connection = open_mock(0);
    mock.is_stalled = true;
    memset(connection_reserve(connection, 100 * KIB), 7, 100 * KIB);
    CHECK_EQ(connection_wait_queued(connection, KIB, clock_now() + MILLISECOND), -ETIMEDOUT);
    send_word(connection);
    CHECK_EQ(connection_queued_bytes(connection), 100 * KIB + 4);

    connection_release(connection);
    fiber_yield();
    CHECK(!mock.is_closed);
    mock.is_stalled = false;
    waitlist_wake_all(&mock.changed);
    while (!mock.is_closed) {
        fiber_yield();
    }
    CHECK_EQ(mock.written.size, 100 * KIB + 4);
    CHECK(!mock.is_shut_down);
}

FIBER_TEST(a_handler_can_still_send_after_a_failed_write_and_the_readers_exit)
{
    struct connection *connection = open_mock(100);
    connection_retain(connection);
    mock.write_status = -ECONNRESET;
    send_word(connection);
    CHECK_EQ(connection_wait_queued(connection, 0, NEVER), -ECONNRESET);
    struct wire_reader bytes;
    CHECK_EQ(connection_peek(connection, 1, NEVER, &bytes), -ECONNRESET);
    connection_release(connection);
    CHECK(mock.is_shut_down && !mock.is_closed);

    send_word(connection);
    connection_release(connection);
    while (!mock.is_closed) {
        fiber_yield();
    }
    CHECK_EQ(mock.writes, 1);
}
