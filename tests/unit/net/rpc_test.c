#include "net/rpc.h"

#include "base/hash.h"
#include "base/sync.h"
#include "net/rpc/limits.h"
#include "net/rpc/message.h"
#include "tests/sim/world/sim.h"
#include "tests/support/test.h"

#define PORT 7000
#define CONNECT_TIMEOUT (2 * SECOND)
#define CLIENT 1
#define SERVER 2

enum {
    ECHO = RPC_SERVICE_CHUNKS,
    FAIL,
    OVERFLOW,
    BULK,
    HOLD = RPC_SERVICE_FILES, // waits until the node lets go, then echoes
};

// Tests run on the client's core, and so look at the server's state as no product code could.
static struct node {
    uint32_t id;
    struct sim_machine *machine;
    struct rpc *rpc;
    size_t handled;
    bool lets_go;
} nodes[3];

static struct sim *sim;
static uint64_t memory_bytes; // of the nodes that start from now on

static struct net_address address_of(uint32_t node)
{
    return (struct net_address){sim_machine_ip(nodes[node].machine), PORT};
}

static bool resolve(void *context, uint32_t node, struct net_address *address)
{
    if (node >= ARRAY_LENGTH(nodes)) {
        return false;
    }
    *address = address_of(node);
    return true;
}

static int echo(void *context, struct rpc_request *request)
{
    struct node *node = context;
    node->handled++;
    CHECK_EQ(request->peer, CLIENT);
    wire_put_bytes(&request->results, request->arguments.next, request->arguments.remaining);
    payload_append_range(&request->reply_payload, &request->payload, 0, request->payload.size);
    return 0;
}

static int fail(void *context, struct rpc_request *request)
{
    wire_put_u32(&request->results, 42);
    return -(int)wire_get_u32(&request->arguments);
}

static int overflow(void *context, struct rpc_request *request)
{
    wire_put_zeros(&request->results, RPC_ARGUMENTS_MAX + 1);
    return 0;
}

static int bulk(void *context, struct rpc_request *request)
{
    struct node *node = context;
    node->handled++;
    payload_append_zeros(&request->reply_payload, MIB);
    request->reply_payload_is_checked = true;
    return 0;
}

static size_t measure_bulk(struct wire_reader arguments)
{
    return MIB;
}

static int hold(void *context, struct rpc_request *request)
{
    const struct node *node = context;
    while (!node->lets_go) {
        fiber_sleep(SECOND);
    }
    return echo(context, request);
}

static void boot(void *argument)
{
    struct node *node = argument;
    node->rpc = rpc_create(&(struct rpc_options){
        .network = sim_machine_network(node->machine, 0),
        .node = node->id,
        .address = address_of(node->id),
        .authenticator = sim_authenticator(node->id),
        .resolve = resolve,
        .connect_timeout = CONNECT_TIMEOUT,
        .memory_bytes = memory_bytes,
    });
    rpc_register(node->rpc, ECHO, echo, node);
    rpc_register(node->rpc, FAIL, fail, node);
    rpc_register(node->rpc, OVERFLOW, overflow, node);
    rpc_register(node->rpc, BULK, bulk, node);
    rpc_set_measure(node->rpc, BULK, measure_bulk);
    rpc_register(node->rpc, HOLD, hold, node);
    CHECK_EQ(rpc_listen(node->rpc), 0);
}

static void start(uint32_t id)
{
    sim_machine_start(nodes[id].machine);
    CHECK(sim_call(nodes[id].machine, 0, boot, &nodes[id]));
}

static void start_both(struct sim *world)
{
    sim = world;
    for (uint32_t id = CLIENT; id <= SERVER; id++) {
        nodes[id] = (struct node){.id = id, .machine = sim_machine_create(sim, "node", 1)};
        start(id);
    }
}

// A scenario's body runs on the driver.
#define SCENARIO(name, seeds)                                                                      \
    static void body_##name(void);                                                                 \
    static void drive_##name(struct sim *world, void *unused)                                      \
    {                                                                                              \
        start_both(world);                                                                         \
        body_##name();                                                                             \
    }                                                                                              \
    TEST(name)                                                                                     \
    {                                                                                              \
        sim_run_seeds(seeds, drive_##name, NULL);                                                  \
    }                                                                                              \
    static void body_##name(void)

static void on_client(fiber_function function, void *argument)
{
    CHECK(sim_call(nodes[CLIENT].machine, 0, function, argument));
}

// A call whose reply, if it succeeds, must equal its request.
struct attempt {
    uint32_t node;
    uint16_t method;
    uint64_t timeout;
    size_t arguments_size;
    size_t payload_size;
    bool is_done;
    int status;
};

static struct slice random_bytes(size_t size)
{
    struct slice bytes = slice_allocate(size);
    uint64_t seed = random_next(random_of_core());
    for (size_t i = 0; i < size; i++) {
        bytes.data[i] = (uint8_t)((seed + i) * 2654435761U >> 13);
    }
    return bytes;
}

static void make_attempt(void *argument)
{
    struct attempt *attempt = argument;
    struct slice head = random_bytes(attempt->arguments_size);
    struct wire_writer arguments = {.start = head.data, .size = head.size, .capacity = head.size};
    struct payload payload = {0};
    payload_append(&payload, random_bytes(attempt->payload_size / 3));
    payload_append(&payload, random_bytes(attempt->payload_size - payload.size));

    struct rpc_call call = {
        .node = attempt->node,
        .method = attempt->method,
        .timeout = attempt->timeout,
        .arguments = &arguments,
        .payload = &payload,
    };
    attempt->status = rpc_call(nodes[CLIENT].rpc, &call);
    attempt->is_done = true;
    if (attempt->status == 0) {
        CHECK_EQ(call.results.remaining, head.size);
        CHECK(head.size == 0 || memcmp(call.results.next, head.data, head.size) == 0);
        CHECK_EQ(call.reply_payload.size, payload.size);
        struct slice sent = payload_flatten(&payload, 0, payload.size);
        struct slice echoed = payload_flatten(&call.reply_payload, 0, payload.size);
        CHECK(sent.size == 0 || memcmp(sent.data, echoed.data, sent.size) == 0);
        slice_release(&sent);
        slice_release(&echoed);
    }
    rpc_call_release(&call);
    slice_release(&head);
    payload_release(&payload);
}

static int attempt_sizes(uint32_t node, size_t arguments_size, size_t payload_size)
{
    struct attempt attempt = {node, ECHO, 100 * SECOND, arguments_size, payload_size, false, 0};
    on_client(make_attempt, &attempt);
    return attempt.status;
}

static int attempt_method(uint32_t node, uint16_t method, uint64_t timeout)
{
    struct attempt attempt = {node, method, timeout, 8, 100, false, 0};
    on_client(make_attempt, &attempt);
    return attempt.status;
}

static void launch(struct attempt *attempt)
{
    core_post(sim_machine_core(nodes[CLIENT].machine, 0), make_attempt, attempt);
}

static int outcome(const struct attempt *attempt)
{
    while (!attempt->is_done) {
        fiber_sleep(10 * MILLISECOND);
    }
    return attempt->status;
}

SCENARIO(concurrent_calls_of_all_sizes_share_one_connection, 5)
{
    static struct attempt attempts[200];
    struct random *random = sim_random(sim);
    for (size_t i = 0; i < ARRAY_LENGTH(attempts); i++) {
        attempts[i] = (struct attempt){
            .node = i % 4 == 0 ? CLIENT : SERVER,
            .method = ECHO,
            .timeout = 100 * SECOND,
            .arguments_size = random_below(random, (size_t)1 << random_below(random, 17)),
            .payload_size = random_below(random, (size_t)1 << random_below(random, 19)),
        };
        launch(&attempts[i]);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(attempts); i++) {
        CHECK_EQ(outcome(&attempts[i]), 0);
    }
    CHECK_EQ(sim_counters(sim)->connections, 1);
}

static void check_failures(void *argument)
{
    const struct node *node = argument;
    int returned[] = {ENOENT, ENOTCONN, EBUSY};
    int expected[] = {-ENOENT, -ECONNRESET, -ECONNRESET};
    for (size_t i = 0; i < ARRAY_LENGTH(returned); i++) {
        uint8_t bytes[4];
        struct wire_writer arguments = wire_writer(bytes, sizeof bytes);
        wire_put_u32(&arguments, returned[i]);
        struct rpc_call call = {
            .node = node->id, .method = FAIL, .timeout = NEVER, .arguments = &arguments};
        CHECK_EQ(rpc_call(nodes[CLIENT].rpc, &call), expected[i]);
        CHECK_EQ(wire_get_u32(&call.results), 42);
        rpc_call_release(&call);
    }
}

SCENARIO(limits_and_errors_are_the_same_near_and_far, 1)
{
    for (uint32_t node = CLIENT; node <= SERVER; node++) {
        CHECK_EQ(attempt_sizes(node, RPC_ARGUMENTS_MAX, RPC_PAYLOAD_MAX), 0);
        CHECK_EQ(attempt_sizes(node, RPC_ARGUMENTS_MAX + 1, 0), -EMSGSIZE);
        CHECK_EQ(attempt_sizes(node, 0, RPC_PAYLOAD_MAX + 1), -EMSGSIZE);
        CHECK_EQ(attempt_method(node, OVERFLOW, SECOND), -EOVERFLOW);
        CHECK_EQ(attempt_method(node, RPC_SERVICE_CLUSTER, SECOND), -ENOSYS);
        CHECK_EQ(attempt_method(node, UINT16_MAX, SECOND), -ENOSYS);
        on_client(check_failures, &nodes[node]);
    }
    CHECK_EQ(attempt_method(9, ECHO, SECOND), -ENOTCONN);
}

SCENARIO(a_slow_handler_outlives_its_call_and_costs_no_connection, 3)
{
    struct attempt patient = {SERVER, HOLD, NEVER, 8, 8, false, 0};
    launch(&patient);
    CHECK_EQ(attempt_method(SERVER, HOLD, SECOND), -ETIMEDOUT);
    CHECK_EQ(attempt_method(CLIENT, HOLD, SECOND), -ETIMEDOUT);
    fiber_sleep(3 * CONNECT_TIMEOUT);

    nodes[CLIENT].lets_go = true;
    nodes[SERVER].lets_go = true;
    CHECK_EQ(outcome(&patient), 0);
    fiber_sleep(2 * SECOND);
    CHECK_EQ(nodes[CLIENT].handled, 1);
    CHECK_EQ(nodes[SERVER].handled, 2);
    CHECK_EQ(sim_counters(sim)->connections, 1);
}

SCENARIO(a_call_that_times_out_while_connecting_is_never_sent, 3)
{
    sim_machine_pause(nodes[SERVER].machine);
    struct attempt patient = {SERVER, ECHO, NEVER, 8, 8, false, 0};
    launch(&patient);
    CHECK_EQ(attempt_method(SERVER, ECHO, CONNECT_TIMEOUT / 4), -ENOTCONN);
    sim_machine_resume(nodes[SERVER].machine);
    CHECK_EQ(outcome(&patient), 0);
    fiber_sleep(SECOND);
    CHECK_EQ(nodes[SERVER].handled, 1);
}

static void call_during_pause(void *unused)
{
    struct attempt attempt = {SERVER, ECHO, SECOND, 0, 0, false, 0};
    make_attempt(&attempt);
    CHECK_EQ(attempt.status, -ENOTCONN);
    uint64_t events = sim_counters(sim)->events;
    make_attempt(&attempt);
    CHECK_EQ(attempt.status, -ENOTCONN);
    CHECK_EQ(sim_counters(sim)->events, events);
}

SCENARIO(a_crash_resets_calls_and_then_they_fail_fast_until_the_restart, 3)
{
    struct attempt held = {SERVER, HOLD, NEVER, 8, 8, false, 0};
    launch(&held);
    fiber_sleep(SECOND);
    sim_machine_crash(nodes[SERVER].machine);
    CHECK_EQ(outcome(&held), -ECONNRESET);
    on_client(call_during_pause, NULL);

    start(SERVER);
    fiber_sleep(SECOND);
    CHECK_EQ(attempt_method(SERVER, ECHO, SECOND), 0);
}

SCENARIO(a_silent_connection_is_dropped_and_reopened, 3)
{
    struct attempt held = {SERVER, HOLD, NEVER, 8, 8, false, 0};
    launch(&held);
    fiber_sleep(SECOND);
    sim_link_cut(nodes[SERVER].machine, nodes[CLIENT].machine);
    CHECK_EQ(attempt_method(SERVER, ECHO, SECOND), -ETIMEDOUT);
    CHECK_EQ(outcome(&held), -ECONNRESET);

    sim_heal(sim);
    CHECK_EQ(attempt_method(SERVER, ECHO, SECOND), 0);
    CHECK_EQ(sim_counters(sim)->connections, 2);
}

static void disconnect(void *unused)
{
    rpc_disconnect(nodes[CLIENT].rpc, SERVER);
}

SCENARIO(disconnecting_fails_both_sent_and_unsent_calls, 3)
{
    struct attempt sent = {SERVER, HOLD, NEVER, 8, 8, false, 0};
    struct attempt unsent = sent;
    launch(&sent);
    fiber_sleep(SECOND);
    on_client(disconnect, NULL);
    CHECK_EQ(outcome(&sent), -ECONNRESET);

    sim_machine_pause(nodes[SERVER].machine);
    launch(&unsent);
    fiber_sleep(CONNECT_TIMEOUT / 4);
    on_client(disconnect, NULL);
    CHECK_EQ(outcome(&unsent), -ENOTCONN);
    sim_machine_resume(nodes[SERVER].machine);
    CHECK_EQ(attempt_method(SERVER, ECHO, SECOND), 0);
}

// ---- A caller of our own making, which can break the rules

static struct stream *dial(void)
{
    struct stream *stream;
    CHECK_EQ(network_connect(sim_machine_network(nodes[CLIENT].machine, 0), address_of(SERVER),
                             NEVER, &stream),
             0);
    return stream;
}

static struct connection *dial_authenticated(void)
{
    struct stream *stream = dial();
    struct rpc_authenticator authenticator = sim_authenticator(CLIENT);
    CHECK_EQ(authenticator.connect(authenticator.context, stream, SERVER, NEVER), 0);
    return connection_create(stream);
}

static struct connection *dial_and_greet(void)
{
    struct connection *connection = dial_authenticated();
    struct rpc_hello hello;
    rpc_hello_send(connection, CLIENT, 0);
    CHECK_EQ(rpc_hello_receive(connection, NEVER, &hello), 0);
    CHECK_EQ(hello.node, SERVER);
    return connection;
}

static void check_dropped(struct connection *connection)
{
    struct wire_reader bytes;
    int status = connection_peek(connection, 1, clock_now() + 10 * SECOND, &bytes);
    CHECK(status == -EPIPE || status == -ECONNRESET);
    connection_release(connection);
}

static void send_request(struct connection *connection, uint16_t method, uint64_t id)
{
    struct rpc_header header = {.kind = RPC_KIND_REQUEST, .method = method, .id = id};
    rpc_message_send(connection, &header, NULL, NULL);
}

static struct rpc_header next_reply(struct connection *connection)
{
    struct rpc_message message;
    CHECK_EQ(rpc_message_receive(connection, &message), 0);
    rpc_message_release(&message);
    return message.header;
}

// Spells out the format: an ECHO with a head of 2 bytes and a payload of 2.
static struct wire_writer send_by_hand(struct connection *connection, uint32_t payload_size)
{
    struct wire_writer out = wire_writer(connection_reserve(connection, 36), 36);
    wire_put_u16(&out, RPC_KIND_REQUEST);
    wire_put_u16(&out, ECHO);
    wire_put_u32(&out, 0);
    wire_put_u64(&out, 77);
    wire_put_u32(&out, 2);
    wire_put_u32(&out, payload_size);
    wire_put_u32(&out, hash_crc32c(0, "abcd", 4));
    wire_put_u32(&out, hash_crc32c(0, out.start, out.size));
    wire_put_bytes(&out, "abcd", 4);
    return out;
}

static void send_damaged_requests(void *unused)
{
    for (size_t place = 0; place < 36; place++) {
        struct connection *connection = dial_and_greet();
        send_by_hand(connection, 2).start[place] ^= 0x10;
        check_dropped(connection);
    }
    struct connection *connection = dial_and_greet();
    send_by_hand(connection, RPC_PAYLOAD_MAX + 1);
    check_dropped(connection);
    CHECK_EQ(nodes[SERVER].handled, 0);

    connection = dial_and_greet();
    send_by_hand(connection, 2);
    CHECK_EQ(next_reply(connection).id, 77);
    CHECK_EQ(nodes[SERVER].handled, 1);
}

SCENARIO(a_damaged_or_oversized_request_never_runs, 1)
{
    on_client(send_damaged_requests, NULL);
}

static void send_wrong_hellos(void *unused)
{
    static const char hellos[][17] = {
        "WEFT\2\0\3\0\1\0\0\0\0\0\0\0", // versions 2 to 3
        "WEFT\1\0\1\0\5\0\0\0\0\0\0\0", // not the node that was authenticated
        "GET / HTTP/1.1\r\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(hellos); i++) {
        struct connection *connection = dial_authenticated();
        connection_send_bytes(connection, hellos[i], 16);
        struct rpc_hello hello;
        CHECK_EQ(rpc_hello_receive(connection, NEVER, &hello), 0);
        check_dropped(connection);
    }
}

SCENARIO(a_wrong_hello_is_answered_and_refused, 1)
{
    on_client(send_wrong_hellos, NULL);
}

static void connect_twice(void *unused)
{
    struct connection *older = dial_and_greet();
    struct connection *newer = dial_and_greet();
    check_dropped(older);
    send_request(newer, ECHO, 1);
    CHECK_EQ(next_reply(newer).status, 0);
}

SCENARIO(a_newer_connection_from_a_core_replaces_the_older, 3)
{
    on_client(connect_twice, NULL);
}

static void dial_and_say_nothing(void *argument)
{
    *(struct stream **)argument = dial();
}

static void crowd_with_strangers(void *unused)
{
    struct stream *strangers[300];
    fiber_for_each(dial_and_say_nothing, strangers, ARRAY_LENGTH(strangers), sizeof *strangers);
    fiber_sleep(CONNECT_TIMEOUT / 2);
    size_t open = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(strangers); i++) {
        uint8_t bytes[64];
        int64_t count;
        do {
            count = stream_read(strangers[i], bytes, sizeof bytes, clock_now());
        } while (count > 0);
        open += count == -ETIMEDOUT;
    }
    CHECK_EQ(open, 256);
}

SCENARIO(silent_strangers_are_bounded_and_do_not_keep_peers_out, 1)
{
    on_client(crowd_with_strangers, NULL);
    CHECK_EQ(attempt_method(SERVER, ECHO, SECOND), 0);
}

static void overfill_a_service(void *unused)
{
    struct connection *connection = dial_and_greet();
    size_t admitted = rpc_limits(0).running + rpc_limits(0).waiting;
    for (size_t id = 0; id <= admitted; id++) {
        send_request(connection, HOLD, id);
    }
    send_request(connection, ECHO, admitted + 1);

    struct rpc_header reply = next_reply(connection);
    CHECK_EQ(reply.id, admitted);
    CHECK_EQ(reply.status, -EBUSY);
    reply = next_reply(connection);
    CHECK_EQ(reply.id, admitted + 1);
    CHECK_EQ(reply.status, 0);

    nodes[SERVER].lets_go = true;
    for (size_t i = 0; i < admitted; i++) {
        CHECK_EQ(next_reply(connection).status, 0);
    }
    CHECK_EQ(nodes[SERVER].handled, admitted + 1);
}

SCENARIO(a_full_service_queues_then_refuses_and_blocks_no_other, 1)
{
    on_client(overfill_a_service, NULL);
}

SCENARIO(requests_that_had_to_wait_arrive_intact, 1)
{
    static struct attempt attempts[2 * 1100];
    CHECK(ARRAY_LENGTH(attempts) / 2 > rpc_limits(0).running);
    for (size_t i = 0; i < ARRAY_LENGTH(attempts); i++) {
        size_t payload_size = i % 25 == 0 ? 40 * KIB : i % 3 * 500;
        attempts[i] = (struct attempt){CLIENT + i % 2, HOLD, NEVER, i % 7, payload_size, false, 0};
        launch(&attempts[i]);
    }
    fiber_sleep(30 * SECOND);
    nodes[CLIENT].lets_go = true;
    nodes[SERVER].lets_go = true;
    for (size_t i = 0; i < ARRAY_LENGTH(attempts); i++) {
        CHECK_EQ(outcome(&attempts[i]), 0);
    }
}

static void ask_without_reading(void *unused)
{
    struct connection *connection = dial_and_greet();
    for (size_t id = 0; id < 200; id++) {
        send_request(connection, BULK, id);
        fiber_sleep(100 * MILLISECOND);
    }
    CHECK(nodes[SERVER].handled >= rpc_limits(0).queued_bytes / MIB);
    CHECK(nodes[SERVER].handled < 50);
}

SCENARIO(a_caller_that_reads_no_replies_is_no_longer_read, 1)
{
    on_client(ask_without_reading, NULL);
}

static void ask_for_much_at_once(void *unused)
{
    struct connection *connection = dial_and_greet();
    size_t refused = 0;

    for (size_t round = 0; round < 5; round++) {
        for (size_t id = 0; id < 40; id++) {
            send_request(connection, BULK, id);
        }
        fiber_sleep(SECOND);
    }
    // The chunk service has half of the memory, and replies that nobody takes an eighth.
    CHECK(nodes[SERVER].handled > 0 && nodes[SERVER].handled <= memory_bytes / 2 / MIB);
    for (size_t i = 0; i < 200; i++) {
        refused += next_reply(connection).status == -EBUSY;
    }
    CHECK_EQ(refused, 200 - nodes[SERVER].handled);
}

SCENARIO(large_replies_stay_within_a_small_memory, 1)
{
    memory_bytes = 12 * MIB;
    sim_machine_crash(nodes[SERVER].machine);
    start(SERVER);
    sim_conditions(sim)->stream_buffer_bytes = 64 * KIB;
    on_client(ask_for_much_at_once, NULL);
    CHECK_EQ(attempt_method(SERVER, ECHO, SECOND), 0);
}
