// The contract of net/network.h, checked on each real implementation and on mixed pairs. Each test
// is a handler that every server core runs, and a function that every client core runs.
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/sync.h"
#include "tests/support/network_lab.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

#define PATIENCE (60 * SECOND)
#define MOMENT (30 * MILLISECOND)
#define CHUNK_BYTES (256 * KIB)

static struct lab_plan plan;
static struct lab_node client;
static struct lab_node server;
static stream_handler handler;
static void (*client_function)(struct network *network);
static _Atomic uint32_t finished_handlers;
static _Atomic uint32_t server_cores_used; // a bit each

// ---- Helpers

static uint64_t soon(void)
{
    return clock_now() + PATIENCE;
}

static struct stream *dial(struct network *network)
{
    struct stream *stream = NULL;
    CHECK_EQ(network_connect(network, lab_server_address(), soon(), &stream), 0);
    return stream;
}

static int write_slice(struct stream *stream, struct slice slice)
{
    struct payload payload = {0};
    payload_append(&payload, slice);
    int status = stream_write(stream, &payload);
    payload_release(&payload);
    return status;
}

static int64_t read_byte(struct stream *stream, uint64_t deadline)
{
    uint8_t byte;
    return stream_read(stream, &byte, 1, deadline);
}

static void check_echo(struct stream *stream)
{
    uint8_t byte = 0;
    CHECK_EQ(write_slice(stream, slice_copy("w", 1)), 0);
    CHECK_EQ(stream_read(stream, &byte, 1, soon()), 1);
    CHECK_EQ(byte, 'w');
}

static uint8_t pattern_at(uint64_t offset)
{
    return (uint8_t)((offset * offset * 0x9e3779b97f4a7c15) >> 56);
}

// Mixes large slices with runs of tiny ones, more than one system call takes.
static void write_pattern(struct stream *stream, uint64_t size, _Atomic uint64_t *progress)
{
    struct random random = {size};
    for (uint64_t offset = 0; offset < size;) {
        struct slice bytes = slice_allocate(min_u64(1 + random_below(&random, MIB), size - offset));
        for (size_t i = 0; i < bytes.size; i++) {
            bytes.data[i] = pattern_at(offset + i);
        }
        struct payload payload = {0};
        size_t tiny_count = random_below(&random, 4) == 0 ? 1500 : 0;
        while (payload.size < bytes.size) {
            size_t part = 1 + random_below(&random, payload.count < tiny_count ? 40 : CHUNK_BYTES);
            part = min_u64(part, bytes.size - payload.size);
            payload_append(&payload, slice_share(bytes, payload.size, part));
        }
        offset += bytes.size;
        slice_release(&bytes);
        CHECK_EQ(stream_write(stream, &payload), 0);
        payload_release(&payload);
        if (progress != NULL) {
            *progress = offset;
        }
    }
}

static void read_pattern(struct stream *stream, uint64_t size)
{
    struct slice room = slice_allocate(CHUNK_BYTES);
    for (uint64_t offset = 0; offset < size;) {
        int64_t count = stream_read(stream, room.data, min_u64(room.size, size - offset), soon());
        CHECK(count > 0);
        for (int64_t i = 0; i < count; i++) {
            CHECK_EQ(room.data[i], pattern_at(offset++));
        }
    }
    slice_release(&room);
}

static void await_handlers(uint32_t count)
{
    for (uint64_t deadline = soon(); finished_handlers < count; fiber_sleep(MILLISECOND)) {
        CHECK(clock_now() < deadline);
    }
}

static void echo(void *context, struct stream *stream)
{
    uint8_t bytes[4096];
    for (int64_t size; (size = stream_read(stream, bytes, sizeof bytes, NEVER)) > 0;) {
        write_slice(stream, slice_copy(bytes, size));
    }
}

static void serve(void *context, struct stream *stream)
{
    CHECK_EQ(stream->local.port, lab_server_address().port);
    CHECK_EQ(stream->local.ip, lab_server_address().ip);
    server_cores_used |= 1U << core_index(core_current());
    handler(context, stream);
    stream_close(stream);
    finished_handlers++;
}

static void listen_on_core(struct network *network)
{
    CHECK_EQ(network_listen(network, lab_server_address(), serve, NULL), 0);
}

static void start_server(void)
{
    lab_start_server(&plan, &server);
    lab_on_each_core(&server, listen_on_core);
}

static void run_both(void *unused)
{
    start_server();
    lab_start_client(&plan, &client);
    lab_on_each_core(&client, client_function);
}

static void run(stream_handler server_side, void (*client_side)(struct network *network))
{
    handler = server_side;
    client_function = client_side;
    lab_connect(&plan);
    run_fiber(run_both, NULL);
}

#define ON_PLAN(name, variant, ...)                                                                \
    TEST(name##_##variant)                                                                         \
    {                                                                                              \
        plan = (struct lab_plan){__VA_ARGS__};                                                     \
        name();                                                                                    \
    }

#define CONFORMANCE(name)                                                                          \
    static void name(void);                                                                        \
    ON_PLAN(name, on_sockets, LAB_SOCKETS, LAB_SOCKETS, 4, false)                                  \
    ON_PLAN(name, on_lwip_with_1_core, LAB_LWIP, LAB_LWIP, 1, false)                               \
    ON_PLAN(name, on_lwip_with_4_cores, LAB_LWIP, LAB_LWIP, 4, false)                              \
    ON_PLAN(name, from_kernel_to_lwip, LAB_SOCKETS, LAB_LWIP, 4, false)                            \
    ON_PLAN(name, from_lwip_to_kernel, LAB_LWIP, LAB_SOCKETS, 1, false)                            \
    static void name(void)

// ---- Large transfers

static uint64_t transfer_bytes(void)
{
    return (plan.is_lossy ? 8 * MIB : 32 * MIB) / plan.core_count + 13;
}

static void send_transfer(void *stream)
{
    write_pattern(stream, transfer_bytes(), NULL);
}

static void exchange(void *context, struct stream *stream)
{
    struct fiber_group writer = {0};
    fiber_group_spawn(&writer, send_transfer, stream);
    read_pattern(stream, transfer_bytes());
    fiber_group_wait(&writer);
}

static void exchange_as_client(struct network *network)
{
    struct stream *stream = dial(network);
    CHECK_EQ(stream->local.ip, client.ip);
    exchange(NULL, stream);
    CHECK_EQ(read_byte(stream, soon()), 0);
    stream_close(stream);
    await_handlers(plan.core_count);
}

CONFORMANCE(large_transfers_cross_intact)
{
    run(exchange, exchange_as_client);
}

static void transfers_survive_loss(void)
{
    run(exchange, exchange_as_client);
    CHECK(lab_lost_frames() > 50);
}
ON_PLAN(transfers_survive_loss, on_lwip_with_1_core, LAB_LWIP, LAB_LWIP, 1, true)
ON_PLAN(transfers_survive_loss, on_lwip_with_4_cores, LAB_LWIP, LAB_LWIP, 4, true)
ON_PLAN(transfers_survive_loss, from_kernel_to_lwip, LAB_SOCKETS, LAB_LWIP, 4, true)

static void chat(struct network *network)
{
    for (int i = 0; i < 40; i++) {
        struct stream *stream = dial(network);
        for (int j = 0; j < 5; j++) {
            check_echo(stream);
        }
        stream_close(stream);
    }
    await_handlers(40 * plan.core_count);
}

static void handshakes_requests_and_goodbyes_survive_loss(void)
{
    run(echo, chat);
    CHECK(lab_lost_frames() > 10);
}
ON_PLAN(handshakes_requests_and_goodbyes_survive_loss, on_lwip, LAB_LWIP, LAB_LWIP, 4, true)

// ---- Deadlines and refusals

static void miss_deadlines(struct network *network)
{
    struct stream *stream = dial(network);
    uint64_t deadline = clock_now() + MOMENT;
    CHECK_EQ(read_byte(stream, deadline), -ETIMEDOUT);
    CHECK(clock_now() >= deadline);
    CHECK_EQ(read_byte(stream, 0), -ETIMEDOUT);
    check_echo(stream);
    stream_close(stream);
}

CONFORMANCE(a_stream_outlives_a_deadline)
{
    run(echo, miss_deadlines);
}

static void dial_wrongly(struct network *network)
{
    struct stream *stream;
    struct net_address nobody = lab_server_address();
    if (nobody.ip >> 24 != 127) {
        nobody.ip += 100;
        CHECK_EQ(network_connect(network, nobody, clock_now() + 5 * MOMENT, &stream), -ETIMEDOUT);
    }
    CHECK_EQ(network_connect(network, lab_server_address(), soon(), &stream), -ECONNREFUSED);
}

static void run_without_listener(void *unused)
{
    lab_start_server(&plan, &server);
    lab_start_client(&plan, &client);
    lab_on_each_core(&client, dial_wrongly);
}

CONFORMANCE(a_closed_port_refuses_and_an_absent_host_times_out)
{
    lab_connect(&plan);
    run_fiber(run_without_listener, NULL);
}

// ---- Shutdown and close

static void read_until_failure(void *stream)
{
    CHECK_EQ(read_byte(stream, soon()), -ECONNRESET);
}

static void write_until_failure(void *stream)
{
    struct slice zeros = slice_allocate(CHUNK_BYTES);
    memset(zeros.data, 0, zeros.size);
    while (write_slice(stream, slice_share(zeros, 0, zeros.size)) == 0) {
        fiber_yield();
    }
    slice_release(&zeros);
}

static _Atomic uint32_t shut_down_streams;

static void read_after_shutdown(void *context, struct stream *stream)
{
    while (shut_down_streams < plan.core_count) {
        fiber_sleep(MILLISECOND);
    }
    uint8_t bytes[16 * KIB];
    int64_t size;
    do {
        size = stream_read(stream, bytes, sizeof bytes, soon());
    } while (size > 0);
    CHECK(size == 0 || size == -ECONNRESET);
}

static void shut_down_while_blocked(struct network *network)
{
    struct stream *stream = dial(network);
    struct fiber_group blocked = {0};
    fiber_group_spawn(&blocked, read_until_failure, stream);
    fiber_group_spawn(&blocked, write_until_failure, stream);
    fiber_sleep(5 * MOMENT);
    CHECK_EQ(blocked.running, 2);
    stream_shutdown(stream);
    stream_shutdown(stream);
    fiber_group_wait(&blocked);
    read_until_failure(stream);
    CHECK(write_slice(stream, slice_copy("w", 1)) < 0);
    stream_close(stream);
    shut_down_streams++;
    await_handlers(plan.core_count);
}

CONFORMANCE(shutdown_fails_blocked_and_later_calls)
{
    run(read_after_shutdown, shut_down_while_blocked);
}

static void answer_without_reading(void *context, struct stream *stream)
{
    fiber_sleep(MOMENT);
    write_pattern(stream, 3 * MIB, NULL);
}

static void read_late(struct network *network)
{
    struct stream *stream = dial(network);
    write_pattern(stream, 10 * KIB, NULL);
    fiber_sleep(5 * MOMENT);
    read_pattern(stream, 3 * MIB);
    CHECK_EQ(read_byte(stream, soon()), 0);
    stream_close(stream);
}

CONFORMANCE(close_delivers_what_was_written_despite_unread_input)
{
    run(answer_without_reading, read_late);
}

static void hang_up(void *context, struct stream *stream)
{
}

static void write_to_the_departed(struct network *network)
{
    struct stream *stream = dial(network);
    write_until_failure(stream);
    stream_close(stream);
}

CONFORMANCE(writes_fail_once_the_peer_has_closed)
{
    run(hang_up, write_to_the_departed);
}

// ---- Back-pressure

#define STALLED_BYTES (48 * MIB) // well past every buffer on the way

static _Atomic uint64_t flooded_bytes;

static void flood(void *context, struct stream *stream)
{
    uint8_t request = 0;
    CHECK_EQ(stream_read(stream, &request, 1, soon()), 1);
    if (request == 'f') {
        write_pattern(stream, STALLED_BYTES, &flooded_bytes);
    } else {
        write_slice(stream, slice_copy(&request, 1));
    }
}

static void stall(struct network *network)
{
    if (core_index(core_current()) != 0) {
        return;
    }
    struct stream *stream = dial(network);
    CHECK_EQ(write_slice(stream, slice_copy("f", 1)), 0);
    for (uint64_t seen = NEVER; seen != flooded_bytes; fiber_sleep(10 * MOMENT)) {
        seen = flooded_bytes;
    }
    CHECK(flooded_bytes < STALLED_BYTES / 2);
    for (uint32_t i = 0; i < 4 * plan.core_count; i++) {
        struct stream *other = dial(network);
        check_echo(other);
        stream_close(other);
    }
    read_pattern(stream, STALLED_BYTES);
    stream_close(stream);
}

CONFORMANCE(a_stalled_reader_stops_only_its_own_writer)
{
    run(flood, stall);
}

#define HOARDED_BYTES (3 * MIB)
#define HOARDER_COUNT 48 // their windows add up to more than an lwIP core buffers

static void fill_window(void *context, struct stream *stream)
{
    write_pattern(stream, HOARDED_BYTES, NULL);
}

static void drain(void *argument)
{
    struct stream **stream = argument;
    read_pattern(*stream, HOARDED_BYTES);
    stream_close(*stream);
}

static void hoard(struct network *network)
{
    struct stream *streams[HOARDER_COUNT];
    for (size_t i = 0; i < HOARDER_COUNT; i++) {
        streams[i] = dial(network);
    }
    fiber_sleep(SECOND);
    drain(&streams[HOARDER_COUNT - 1]);
    fiber_for_each(drain, streams, HOARDER_COUNT - 1, sizeof *streams);
}

static void a_core_that_is_short_of_buffers_loses_nothing(void)
{
    run(fill_window, hoard);
}
ON_PLAN(a_core_that_is_short_of_buffers_loses_nothing, on_lwip, LAB_LWIP, LAB_LWIP, 1, false)

// ---- Many connections

#define CONNECTION_COUNT 400 // both ends fit the usual limit of 1024 files

struct caller {
    struct network *network;
    struct stream *stream;
};

static void call(void *argument)
{
    struct caller *caller = argument;
    caller->stream = dial(caller->network);
    check_echo(caller->stream);
}

static void crowd(struct network *network)
{
    struct caller callers[CONNECTION_COUNT];
    size_t count = CONNECTION_COUNT / plan.core_count;
    for (size_t i = 0; i < count; i++) {
        callers[i].network = network;
    }
    fiber_for_each(call, callers, count, sizeof *callers);
    for (size_t i = 0; i < count; i++) {
        check_echo(callers[i].stream);
        stream_close(callers[i].stream);
    }
    await_handlers(CONNECTION_COUNT);
}

CONFORMANCE(many_connections_spread_over_all_cores)
{
    run(echo, crowd);
    CHECK_EQ(server_cores_used, (1U << plan.core_count) - 1);
}

// ---- Datagrams

static struct datagram_socket *server_sockets[LAB_CORES_MAX];

static void echo_datagrams(void *socket_pointer)
{
    struct datagram_socket *socket = socket_pointer;
    for (;;) {
        uint8_t bytes[1000];
        struct net_address from;
        int64_t size = socket->operations->receive(socket, bytes, sizeof bytes, &from);
        CHECK(size >= 0);
        CHECK_EQ(socket->operations->send(socket, bytes, size, from), 0);
    }
}

static void bind_on_core(struct network *network)
{
    struct datagram_socket **socket = &server_sockets[core_index(core_current())];
    CHECK_EQ(network_bind(network, lab_server_address(), socket), 0);
    fiber_spawn(echo_datagrams, *socket);
}

static void send_datagrams(struct network *network)
{
    for (size_t size = 0; size < 1400; size += 199) {
        struct datagram_socket *socket = NULL;
        CHECK_EQ(network_bind(network, (struct net_address){client.ip, 0}, &socket), 0);
        uint8_t sent[1400];
        uint8_t received[1400];
        struct net_address from;
        random_secret(sent, size);
        CHECK_EQ(socket->operations->send(socket, sent, size, lab_server_address()), 0);
        CHECK_EQ(socket->operations->receive(socket, received, sizeof received, &from),
                 min_u64(size, 1000));
        CHECK_BYTES(received, sent, min_u64(size, 1000));
        CHECK_EQ(from.ip, lab_server_address().ip);
        CHECK_EQ(from.port, lab_server_address().port);
    }
}

static void run_datagrams(void *unused)
{
    lab_start_server(&plan, &server);
    lab_on_each_core(&server, bind_on_core);
    lab_start_client(&plan, &client);
    lab_on_each_core(&client, send_datagrams);
}

CONFORMANCE(datagrams_are_answered_and_cut_to_fit)
{
    lab_connect(&plan);
    run_fiber(run_datagrams, NULL);
}

// ---- Restarts

// A server in a process of its own, which starts when it is told to.
struct life {
    pid_t process;
    int start;
    int started;
};

static struct life lives[2];
static struct stream *old_streams[LAB_CORES_MAX];

static void serve_for_ever(void *started)
{
    start_server();
    CHECK_EQ(write(*(int *)started, "s", 1), 1);
    fiber_park(NEVER);
}

static struct life prepare_life(void)
{
    int start[2];
    int started[2];
    CHECK(pipe(start) == 0 && pipe(started) == 0);
    pid_t process = fork();
    if (process == 0) {
        char signal;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        CHECK_EQ(read(start[0], &signal, 1), 1);
        run_fiber(serve_for_ever, &started[1]);
    }
    close(started[1]);
    return (struct life){process, start[1], started[0]};
}

static void begin_life(const struct life *life)
{
    char signal;
    CHECK_EQ(write(life->start, "s", 1), 1);
    CHECK_EQ(read(life->started, &signal, 1), 1);
}

static void end_life(const struct life *life)
{
    CHECK_EQ(kill(life->process, SIGKILL), 0);
    CHECK_EQ(waitpid(life->process, NULL, 0), life->process);
}

static void meet_first_life(struct network *network)
{
    struct stream *stream = dial(network);
    check_echo(stream);
    old_streams[core_index(core_current())] = stream;
}

static void meet_second_life(struct network *network)
{
    struct stream *old = old_streams[core_index(core_current())];
    write_slice(old, slice_copy("w", 1));
    int64_t result = read_byte(old, soon());
    CHECK(result == 0 || result == -ECONNRESET);
    stream_close(old);
    meet_first_life(network);
}

static void run_restart(void *unused)
{
    lab_start_client(&plan, &client);
    begin_life(&lives[0]);
    lab_on_each_core(&client, meet_first_life);
    end_life(&lives[0]);
    begin_life(&lives[1]);
    lab_on_each_core(&client, meet_second_life);
    end_life(&lives[1]);
}

CONFORMANCE(a_killed_peer_restarts_on_its_port_and_resets_old_streams)
{
    handler = echo;
    lab_connect(&plan);
    lives[0] = prepare_life();
    lives[1] = prepare_life();
    run_fiber(run_restart, NULL);
}
