// A message is a u8 count of blocks of zeros that end its payload, a u16 size, that many bytes of
// arguments or results, and then the rest of its payload.
#include "tests/fuzz/calls.h"

#include "cluster/status.h"
#include "net/rpc/state.h"
#include "tests/fuzz/cluster.h"

#define SEED_BYTES (8 * KIB)
#define SEEDS_PER_METHOD 5
#define CALL_TIMEOUT (20 * MILLISECOND)

// The cluster's errands, and then two that are not about files.
enum {
    ERRAND_STATUS = FUZZ_ERRANDS,
    ERRAND_WAIT, // for a heartbeat
    ERRAND_COUNT,
};

// Stands in for one method of one node.
struct tap {
    struct rpc_method real;
    uint8_t method;
    uint8_t node;
};

static enum {
    PASSING,
    RECORDING_REQUESTS,
    RECORDING_REPLIES,
    FORGING,
} state;

static struct tap taps[FUZZ_NODES][RPC_METHOD_LIMIT];
static uint32_t tapped_generation;
static int errand;
static uint32_t seed_counts[RPC_METHOD_LIMIT];

static struct {
    uint8_t method;
    int status;
    struct wire_reader message;
} forgery;

static struct wire_reader get_message(struct wire_reader message, struct payload *payload)
{
    size_t zeros = wire_get_u8(&message) * BLOCK_BYTES;
    size_t size = wire_get_u16(&message);

    size = min_u64(size, message.remaining);
    struct wire_reader head = wire_reader(wire_take(&message, size), size);
    struct slice bytes = slice_allocate(message.remaining + zeros);
    memset(bytes.data + message.remaining, 0, zeros);
    wire_get_bytes(&message, bytes.data, message.remaining);
    payload_append(payload, bytes);
    return head;
}

// Blocks of data are of no interest, and become zeros.
static void emit_message(const uint8_t prefix[3], struct wire_reader head,
                         const struct payload *payload)
{
    uint8_t bytes[SEED_BYTES];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);
    size_t blocks = payload->size / BLOCK_BYTES;
    size_t rest = payload->size % BLOCK_BYTES;

    wire_put_bytes(&writer, prefix, 3);
    wire_put_u8(&writer, blocks);
    wire_put_u16(&writer, head.remaining);
    wire_put_bytes(&writer, head.next, head.remaining);
    uint8_t *room = wire_reserve(&writer, rest);
    if (room != NULL && seed_counts[prefix[0]]++ < SEEDS_PER_METHOD) {
        payload_copy_out(payload, 0, room, rest);
        fuzz_emit_written(&writer);
    }
}

static int intercept(void *context, struct rpc_request *request)
{
    const struct tap *tap = context;

    if (state == RECORDING_REQUESTS) {
        emit_message((uint8_t[]){tap->method, request->peer - 1, tap->node - 1}, request->arguments,
                     &request->payload);
    }
    int status = tap->real.handler(tap->real.context, request);
    if (state == RECORDING_REPLIES) {
        emit_message((uint8_t[]){tap->method, errand, -status},
                     wire_reader(request->results.start, request->results.size),
                     &request->reply_payload);
    }
    if (state != FORGING || tap->method != forgery.method) {
        return status;
    }
    state = PASSING;
    request->results.size = 0;
    payload_release(&request->reply_payload);
    struct wire_reader results = get_message(forgery.message, &request->reply_payload);
    wire_put_bytes(&request->results, results.next, results.remaining);
    return forgery.status;
}

static void tap_cluster(void)
{
    const struct fuzz_cluster *cluster = fuzz_cluster();

    for (uint32_t node = 1; node <= FUZZ_NODES && tapped_generation != cluster->generation;
         node++) {
        struct rpc *rpc = rack_node(cluster->rack, node)->cores[0].rpc;
        for (uint32_t method = 0; method < RPC_METHOD_LIMIT; method++) {
            struct tap *tap = &taps[node - 1][method];
            *tap = (struct tap){rpc->methods[method], method, node};
            if (tap->real.handler != NULL) {
                rpc_register(rpc, method, intercept, tap);
            }
        }
    }
    tapped_generation = cluster->generation;
}

static void run_errand(struct node_core *core, void *unused)
{
    if (errand == ERRAND_STATUS) {
        struct cluster_status status;
        cluster_status_get(core->view, &status);
        cluster_status_release(&status);
    } else if (errand == ERRAND_WAIT) {
        fiber_sleep(cluster_view_failure_timeout(core->view) / 8);
    } else if (fuzz_errand(core, errand) == -ETIMEDOUT) {
        fuzz_cluster_discard(); // or each later input would wait as long
    }
}

// On every node, since some methods are not called on the node that has the answer.
static void record_errands(void)
{
    memset(seed_counts, 0, sizeof seed_counts);
    for (uint32_t node = 1; node <= FUZZ_NODES; node++) {
        for (errand = 0; errand < ERRAND_COUNT; errand++) {
            fuzz_cluster_call(node, run_errand, NULL);
        }
    }
}

// ---- Requests

static void send_request(struct node_core *core, void *call)
{
    rpc_call(core->rpc, call);
    rpc_call_release(call);
}

void calls_run_request(struct wire_reader input)
{
    struct payload payload = {0};
    struct wire_writer arguments = {0};
    struct rpc_call call = {.timeout = CALL_TIMEOUT, .arguments = &arguments, .payload = &payload};

    call.method = wire_get_u8(&input);
    uint32_t sender = 1 + wire_get_u8(&input) % FUZZ_NODES;
    call.node = 1 + wire_get_u8(&input) % FUZZ_NODES;
    struct wire_reader head = get_message(input, &payload);
    arguments = (struct wire_writer){.start = (uint8_t *)head.next, .size = head.remaining};

    tap_cluster();
    fuzz_cluster_call(sender, send_request, &call);
    payload_release(&payload);
}

// Crashes bring out what only a takeover or an election sends.
void calls_seed_request(void)
{
    tap_cluster();
    state = RECORDING_REQUESTS;
    record_errands();

    struct rack *rack = fuzz_cluster()->rack;
    for (uint32_t node = 1; node <= 2; node++) {
        memset(seed_counts, 0, sizeof seed_counts);
        sim_machine_crash(rack_machine(rack, node));
        fiber_sleep(3 * rack_shape(rack)->failure_timeout);
    }
    state = PASSING;
    fuzz_cluster_discard();
}

// ---- Replies

void calls_run_reply(struct wire_reader input)
{
    forgery.method = wire_get_u8(&input);
    uint8_t choice = wire_get_u8(&input);
    forgery.status = -wire_get_u8(&input);
    forgery.message = input;

    tap_cluster();
    errand = choice % ERRAND_COUNT;
    state = FORGING;
    fuzz_cluster_call(1 + choice / ERRAND_COUNT % FUZZ_NODES, run_errand, NULL);
    state = PASSING;
}

void calls_seed_reply(void)
{
    tap_cluster();
    state = RECORDING_REPLIES;
    record_errands();
    state = PASSING;
}
