// The TCP transport's limits, with a toy program in a simulated world.
#include "base/sync.h"
#include "fs/nfs/onc/tcp.h"
#include "net/connection.h"
#include "tests/sim/world/sim.h"
#include "tests/support/test.h"

#define PORT 2049
#define PROGRAM 7
#define SEEDS 3
#define CALL_HEADER_BYTES 40
#define REPLY_HEADER_BYTES 24
#define LAST_FRAGMENT 0x80000000U
#define HOGS 300                      // more than a core has megabytes for
#define SMALL_MEMORY_BYTES (56 * MIB) // what a core of 256 MiB gives NFS

// Each takes one number: milliseconds to sleep, bytes to send, or bytes that follow.
enum {
    SLEEP = 1,
    FETCH,
    STORE
};

struct world_state {
    struct sim_machine *server;
    struct sim_machine *client;
    struct onc_service service;
    struct slice data;
    bool strangers;
    size_t running;
    size_t running_max;
    size_t served;
    bool bulk_was_aligned;
};

static uint64_t memory_bytes; // of the server; 0 for the highest limits

static struct onc_needs measure(const struct onc_call *call, struct wire_reader arguments)
{
    return (struct onc_needs){
        .tail_bytes = call->procedure == FETCH ? wire_get_be32(&arguments) : 0,
        .bulk_offset = call->procedure == STORE ? XDR_UNIT : 0,
    };
}

static enum onc_outcome serve(struct onc_call *call)
{
    struct world_state *state = call->service->context;
    uint32_t number = wire_get_be32(&call->arguments);

    state->served++;
    if (call->procedure == SLEEP) {
        state->running_max = max_u64(state->running_max, ++state->running);
        fiber_sleep(number * MILLISECOND);
        state->running--;
    } else if (call->procedure == FETCH) {
        payload_append(&call->tail, slice_share(state->data, 0, number));
    } else {
        CHECK_EQ(call->bulk.size, number);
        CHECK_BYTES(call->bulk.data, state->data.data, number);
        state->bulk_was_aligned = (uintptr_t)call->bulk.data % BLOCK_BYTES == 0;
    }
    return ONC_SUCCESS;
}

static bool knows(void *context, uint32_t ip)
{
    return !((struct world_state *)context)->strangers;
}

static void start_server(void *argument)
{
    static const struct onc_program program = {PROGRAM, 1, STORE + 1, false, measure, serve};
    static const struct onc_program *const programs[] = {&program};
    struct world_state *state = argument;
    struct net_address address = {sim_machine_ip(state->server), PORT};

    state->service = (struct onc_service){programs, 1, state, knows};
    state->data = slice_allocate(MIB);
    for (size_t i = 0; i < MIB; i++) {
        state->data.data[i] = i % 251;
    }
    CHECK_EQ(network_listen(sim_machine_network(state->server, 0), address, onc_tcp_serve,
                            onc_tcp_create(&state->service, onc_limits(memory_bytes))),
             0);
}

struct scenario {
    fiber_function client;
};

static void drive(struct sim *sim, void *argument)
{
    struct world_state state = {
        .server = sim_machine_create(sim, "server", 1),
        .client = sim_machine_create(sim, "client", 1),
    };

    sim_conditions(sim)->stream_buffer_bytes = 64 * KIB;
    sim_machine_start(state.server);
    sim_machine_start(state.client);
    CHECK(sim_call(state.server, 0, start_server, &state));
    CHECK(sim_call(state.client, 0, ((struct scenario *)argument)->client, &state));
}

static void run(fiber_function client)
{
    sim_run_seeds(SEEDS, drive, &(struct scenario){client});
}

static struct connection *dial(struct world_state *state)
{
    struct net_address address = {sim_machine_ip(state->server), PORT};
    struct stream *stream = NULL;

    CHECK_EQ(network_connect(sim_machine_network(state->client, 0), address, NEVER, &stream), 0);
    return connection_create(stream);
}

static void send_word(struct connection *connection, uint32_t word)
{
    struct wire_writer writer = wire_writer(connection_reserve(connection, XDR_UNIT), XDR_UNIT);
    wire_put_be32(&writer, word);
}

// Sends a call up to its number, under a record mark of the caller's choice.
static void send_start(struct connection *connection, uint32_t mark, uint32_t xid,
                       uint32_t procedure, uint32_t number)
{
    const uint32_t words[] = {mark, xid, 0, 2, PROGRAM, 1, procedure, 0, 0, 0, 0, number};
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        send_word(connection, words[i]);
    }
}

static uint32_t mark_for(size_t bulk_bytes)
{
    return LAST_FRAGMENT | (CALL_HEADER_BYTES + XDR_UNIT + bulk_bytes);
}

static void send_call(struct connection *connection, uint32_t xid, uint32_t procedure,
                      uint32_t number)
{
    send_start(connection, mark_for(0), xid, procedure, number);
}

static void send_store(struct world_state *state, struct connection *connection)
{
    send_start(connection, mark_for(MIB), 1, STORE, MIB);
    connection_send_bytes(connection, state->data.data, MIB);
}

// Returns the xid.
static uint32_t receive(struct connection *connection, size_t result_bytes)
{
    struct slice reply;
    CHECK_EQ(connection_read(connection, XDR_UNIT + REPLY_HEADER_BYTES + result_bytes,
                             clock_now() + 20 * SECOND, &reply),
             0);
    struct wire_reader reader = wire_reader(reply.data, reply.size);
    CHECK_EQ(wire_get_be32(&reader), LAST_FRAGMENT | (REPLY_HEADER_BYTES + result_bytes));
    uint32_t xid = wire_get_be32(&reader);
    slice_release(&reply);
    return xid;
}

// Discards whatever arrives.
static bool is_closed_within(struct connection *connection, uint64_t duration)
{
    uint64_t deadline = clock_now() + duration;
    struct wire_reader bytes;
    int result = 0;

    while ((result = connection_peek(connection, 1, deadline, &bytes)) == 0) {
        connection_consume(connection, bytes.remaining);
    }
    return result != -ETIMEDOUT;
}

static void overtaking(void *state)
{
    struct connection *connection = dial(state);
    send_call(connection, 1, SLEEP, 1000);
    send_call(connection, 2, SLEEP, 0);
    CHECK_EQ(receive(connection, 0), 2);
    CHECK_EQ(receive(connection, 0), 1);
}

TEST(a_quick_call_overtakes_a_slow_one)
{
    run(overtaking);
}

static void flood(struct world_state *state, size_t connection_count, size_t call_count)
{
    struct connection *connections[HOGS];

    for (size_t i = 0; i < connection_count; i++) {
        connections[i] = dial(state);
        for (uint32_t xid = 0; xid < call_count; xid++) {
            send_call(connections[i], xid, SLEEP, 2000);
        }
    }
    fiber_sleep(100 * MILLISECOND);
    struct connection *newcomer = dial(state);
    uint64_t start = clock_now();
    send_call(newcomer, 1, SLEEP, 0);
    receive(newcomer, 0);
    CHECK(clock_now() - start < SECOND);

    for (size_t i = 0; i < connection_count * call_count; i++) {
        receive(connections[i / call_count], 0);
    }
}

static void floods(void *argument)
{
    struct world_state *state = argument;

    flood(state, 1, 1000);
    CHECK_EQ(state->running_max, 256 + 1);
    flood(state, 8, 300);
    CHECK(state->running_max > 512 && state->running_max <= 512 + 8 + 1);

    state->strangers = true;
    state->running_max = 0;
    flood(state, 1, 5);
    CHECK_EQ(state->running_max, 1 + 1);
}

TEST(calls_in_flight_are_bounded_and_leave_room_for_a_newcomer)
{
    run(floods);
}

static void bulk(void *argument)
{
    struct world_state *state = argument;
    struct connection *connection = dial(state);

    send_store(state, connection);
    receive(connection, 0);
    CHECK(state->bulk_was_aligned);

    send_start(connection, mark_for(0) - LAST_FRAGMENT, 2, STORE, MIB);
    send_word(connection, 0);
    send_word(connection, 5);
    connection_send_bytes(connection, state->data.data, 5);
    send_word(connection, LAST_FRAGMENT | (MIB - 5));
    connection_send_bytes(connection, state->data.data + 5, MIB - 5);
    CHECK_EQ(receive(connection, 0), 2);

    send_call(connection, 3, FETCH, 5);
    CHECK_EQ(receive(connection, 8), 3);
}

TEST(bulk_data_arrives_aligned_or_joined_from_fragments_and_leaves_padded)
{
    run(bulk);
}

static void deaf_clients(void *argument)
{
    struct world_state *state = argument;

    for (size_t i = 0; i < HOGS; i++) {
        struct connection *hog = dial(state);
        for (uint32_t xid = 0; xid < 50; xid++) {
            send_call(hog, xid, FETCH, MIB);
        }
        if (i == 0) {
            fiber_sleep(100 * MILLISECOND);
            CHECK_EQ(state->served, 32);
        }
    }
    struct connection *connection = dial(state);
    send_call(connection, 1, FETCH, MIB);
    receive(connection, MIB);
}

TEST(clients_that_read_no_replies_do_not_starve_another)
{
    run(deaf_clients);
}

static void silent_clients(void *argument)
{
    struct world_state *state = argument;

    for (size_t i = 0; i < HOGS; i++) {
        send_start(dial(state), mark_for(MIB), 1, STORE, MIB);
    }
    struct connection *connection = dial(state);
    send_store(state, connection);
    receive(connection, 0);
}

TEST(clients_that_stop_within_a_record_do_not_starve_another)
{
    run(silent_clients);
}

// Far more stall than the memory can hold at once, and all are ahead of the one that is served.
static void queues_of_stalled_clients(void *argument)
{
    struct world_state *state = argument;
    struct connection *connection = dial(state);

    for (size_t i = 0; i < 120; i++) {
        send_start(dial(state), mark_for(MIB), 1, STORE, MIB);
        send_call(dial(state), 1, FETCH, MIB);
    }
    fiber_sleep(100 * MILLISECOND);
    CHECK_EQ(state->served, 16);

    uint64_t start = clock_now();
    send_store(state, connection);
    receive(connection, 0);
    send_call(connection, 2, FETCH, MIB);
    receive(connection, MIB);
    CHECK(clock_now() - start < 5 * SECOND);
}

TEST(stalled_clients_that_queue_for_little_memory_are_dropped_sooner)
{
    memory_bytes = SMALL_MEMORY_BYTES;
    run(queues_of_stalled_clients);
}

static void displaced_waiters(void *argument)
{
    struct world_state *state = argument;

    for (size_t i = 0; i < 3 * onc_limits(memory_bytes).client_connections; i++) {
        send_start(dial(state), mark_for(MIB), 1, STORE, MIB);
    }
    struct connection *connection = dial(state);
    send_call(connection, 1, SLEEP, 0);
    receive(connection, 0);
}

TEST(displaced_clients_that_waited_for_memory_leave_room_at_once)
{
    memory_bytes = SMALL_MEMORY_BYTES / 4;
    run(displaced_waiters);
}

static void stalls(void *state)
{
    struct connection *idle = dial(state);
    struct connection *silent = dial(state);
    struct connection *deaf = dial(state);
    struct connection *slow = dial(state);

    send_start(silent, mark_for(100), 1, STORE, 100);
    send_call(deaf, 1, FETCH, MIB);
    send_call(slow, 1, FETCH, MIB);
    CHECK(!is_closed_within(silent, ONC_STALL_TIMEOUT - SECOND));
    receive(slow, MIB);
    CHECK(is_closed_within(silent, 2 * SECOND));
    fiber_sleep(SECOND);
    CHECK(is_closed_within(deaf, SECOND));
    CHECK(!is_closed_within(idle, 2 * ONC_STALL_TIMEOUT));
}

TEST(a_stalled_connection_is_closed_and_an_idle_one_is_not)
{
    run(stalls);
}

static void ping(struct connection *connection)
{
    send_call(connection, 1, SLEEP, 0);
    receive(connection, 0);
}

static void fill_up(struct world_state *state, size_t limit)
{
    struct connection *busy = dial(state);
    struct connection *quiet = dial(state);

    ping(quiet);
    for (size_t i = 2; i < limit; i++) {
        ping(dial(state));
    }
    ping(busy);
    CHECK(!is_closed_within(quiet, SECOND));
    ping(dial(state));
    CHECK(is_closed_within(quiet, SECOND));
    ping(busy);
}

static void crowds(void *argument)
{
    struct world_state *state = argument;
    struct connection *client = dial(state);

    ping(client);
    state->strangers = true;
    fill_up(state, onc_limits(memory_bytes).stranger_connections);
    ping(client);

    connection_release(client);
    fiber_sleep(SECOND);
    state->strangers = false;
    fill_up(state, onc_limits(memory_bytes).client_connections);
}

TEST(a_connection_too_many_displaces_the_quietest_of_its_kind)
{
    run(crowds);
    memory_bytes = SMALL_MEMORY_BYTES;
    CHECK_EQ(onc_limits(memory_bytes).client_connections, 256);
    run(crowds);
}

static void oversized(void *argument)
{
    struct world_state *state = argument;
    struct connection *whole = dial(state);
    struct connection *pieces = dial(state);

    send_word(whole, LAST_FRAGMENT | (ONC_RECORD_MAX + 1));
    CHECK(is_closed_within(whole, SECOND));

    send_word(pieces, MIB);
    connection_send_bytes(pieces, state->data.data, MIB);
    send_word(pieces, MIB);
    CHECK(is_closed_within(pieces, 5 * SECOND));
    CHECK_EQ(state->served, 0);
}

TEST(an_oversized_record_closes_its_connection_at_once)
{
    run(oversized);
}

struct pause {
    struct world_state state;
    uint64_t duration;
    struct connection *connections[3]; // made before the pause, during it, and to stay idle
};

static void connect_before_pause(void *argument)
{
    struct pause *pause = argument;

    pause->connections[0] = dial(&pause->state);
    pause->connections[2] = dial(&pause->state);
    fiber_sleep(2 * ONC_STANDSTILL_MAX); // being idle is not standing still
}

static void send_short_call(struct connection *connection)
{
    send_start(connection, LAST_FRAGMENT | (CALL_HEADER_BYTES + XDR_UNIT), 1, SLEEP, 0);
}

static void call_during_pause(void *argument)
{
    struct pause *pause = argument;

    pause->connections[1] = dial(&pause->state);
    send_short_call(pause->connections[0]);
    send_short_call(pause->connections[1]);
    fiber_sleep(pause->duration);
}

static void check_after_pause(void *argument)
{
    struct pause *pause = argument;
    bool was_long = pause->duration > ONC_STANDSTILL_MAX;
    struct wire_reader bytes;

    fiber_sleep(5 * SECOND);
    CHECK_EQ(pause->state.served, was_long ? 0 : 2);
    for (size_t i = 0; i < ARRAY_LENGTH(pause->connections); i++) {
        int status = connection_peek(pause->connections[i], 1, clock_now() + SECOND, &bytes);
        CHECK_EQ(status != 0 && status != -ETIMEDOUT, was_long);
    }
    struct connection *fresh = dial(&pause->state);
    send_short_call(fresh);
    CHECK_EQ(connection_peek(fresh, 1, clock_now() + SECOND, &bytes), 0);
}

static void pause_server(struct sim *sim, void *duration)
{
    struct pause pause = {.duration = *(uint64_t *)duration};
    struct world_state *state = &pause.state;

    state->server = sim_machine_create(sim, "server", 1);
    state->client = sim_machine_create(sim, "client", 1);
    sim_machine_start(state->server);
    sim_machine_start(state->client);
    CHECK(sim_call(state->server, 0, start_server, state));
    CHECK(sim_call(state->client, 0, connect_before_pause, &pause));
    sim_machine_pause(state->server);
    CHECK(sim_call(state->client, 0, call_during_pause, &pause));
    sim_machine_resume(state->server);
    CHECK(sim_call(state->client, 0, check_after_pause, &pause));
}

TEST(calls_that_waited_through_a_long_pause_are_dropped_with_their_connections)
{
    sim_run_seeds(20, pause_server, &(uint64_t){ONC_STANDSTILL_MAX + SECOND});
}

TEST(calls_that_waited_through_a_short_pause_are_served)
{
    sim_run_seeds(SEEDS, pause_server, &(uint64_t){ONC_STANDSTILL_MAX - 2 * SECOND});
}
