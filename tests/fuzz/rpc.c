// What nodes say to each other: RPC's framing, every handler's requests, and the replies to them.
#include "net/rpc/state.h"
#include "tests/fuzz/calls.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/network.h"
#include "tests/fuzz/samples.h"
#include "tests/support/test.h"

#define PORT 7000
#define ECHO_METHOD RPC_SERVICE_CHUNKS
#define SEED_BYTES (8 * KIB)

// ---- Framing, between an RPC endpoint and a peer that is believed to be node 2

static int trust_server(void *context, struct stream *stream, uint32_t node, uint64_t deadline)
{
    return 0;
}

static int trust_caller(void *context, struct stream *stream, uint32_t *node, uint64_t deadline)
{
    *node = 2;
    return 0;
}

static bool resolve(void *context, uint32_t node, struct net_address *address)
{
    *address = (struct net_address){FUZZ_CLIENT_IP, PORT};
    return true;
}

static int echo(void *context, struct rpc_request *request)
{
    wire_put_bytes(&request->results, request->arguments.next, request->arguments.remaining);
    payload_append_range(&request->reply_payload, &request->payload, 0, request->payload.size);
    return 0;
}

static struct fuzz_network network;

static struct rpc *endpoint(void)
{
    static struct rpc *rpc;

    if (rpc == NULL) {
        fuzz_network_init(&network);
        rpc = rpc_create(&(struct rpc_options){
            .network = &network.network,
            .node = 1,
            .address = {.port = PORT},
            .authenticator = {trust_server, trust_caller},
            .resolve = resolve,
            .connect_timeout = SECOND,
        });
        rpc_register(rpc, ECHO_METHOD, echo, NULL);
        CHECK_EQ(rpc_listen(rpc), 0);
    }
    return rpc;
}

#define HELLO_BYTES 16
#define HEADER_BYTES 32
#define HEADER_FLAGS_AT 1
#define HEADER_SIZES_AT 16

// Gives each message of a stream the two checksums that net/rpc/message.h describes.
static void fix_checksums(struct slice stream)
{
    for (size_t at = 1 + HELLO_BYTES; at + HEADER_BYTES <= stream.size;) {
        uint8_t *header = stream.data + at;
        struct wire_reader sizes = wire_reader(header + HEADER_SIZES_AT, 8);
        struct wire_writer checksums = wire_writer(header + HEADER_SIZES_AT + 8, 8);
        uint64_t head = wire_get_u32(&sizes);
        uint64_t body = head + wire_get_u32(&sizes);
        uint64_t covered = header[HEADER_FLAGS_AT] != 0 ? head : body;

        at += HEADER_BYTES;
        covered = min_u64(covered, stream.size - at);
        wire_put_u32(&checksums, hash_crc32c(0, stream.data + at, covered));
        wire_put_u32(&checksums, hash_crc32c(0, header, HEADER_BYTES - sizeof(uint32_t)));
        at += body;
    }
}

// The first byte's bits say whether the peer calls or answers, and whether its checksums are right.
enum {
    PEER_ANSWERS = 1,
    PEER_GARBLES = 2,
};

static void run_framing(struct wire_reader input)
{
    struct rpc *rpc = endpoint();
    uint8_t role = wire_get_u8(&input);
    struct slice stream = fuzz_take_rest(&input);

    if ((role & PEER_GARBLES) == 0) {
        fix_checksums(stream);
    }
    if ((role & PEER_ANSWERS) != 0) {
        struct rpc_call call = {.node = 2, .method = ECHO_METHOD, .timeout = SECOND};
        network.replies = wire_reader(stream.data, stream.size);
        rpc->last_call_id = 0;
        rpc_call(rpc, &call);
        rpc_call_release(&call);
        rpc_disconnect(rpc, 2);
    } else {
        fuzz_network_serve(&network, PORT, wire_reader(stream.data, stream.size), NULL);
    }
    slice_release(&stream);
}

static void seed_framing(void)
{
    for (enum rpc_kind kind = RPC_KIND_REQUEST; kind <= RPC_KIND_PING; kind++) {
        uint8_t bytes[SEED_BYTES];
        struct wire_writer sent = wire_writer(bytes, sizeof bytes);
        struct connection *connection = connection_create(fuzz_stream(wire_reader("", 1), &sent));
        struct rpc_header header = {.kind = kind, .method = ECHO_METHOD, .id = 1};
        struct wire_writer head = {.start = (uint8_t[]){1, 2, 3}, .size = 3};
        struct payload payload = {0};

        wire_put_u8(&sent, kind == RPC_KIND_REPLY ? PEER_ANSWERS : 0);
        wire_put_u8(&sent, 0);
        payload_append_zeros(&payload, 5);
        rpc_hello_send(connection, 2, 0);
        rpc_message_send(connection, &header, &head, &payload);
        rpc_message_send(connection, &header, NULL, NULL);
        CHECK_EQ(connection_wait_queued(connection, 0, NEVER), 0);
        connection_release(connection);
        payload_release(&payload);
        fuzz_emit_written(&sent);
    }
}

// ---- Maps and their changes, apart from any cluster

static void check_round_trip(const struct cluster_map *map)
{
    struct slice bytes = slice_allocate(map_encoded_size(map));
    struct wire_writer writer = wire_writer(bytes.data, bytes.size);

    map_encode(map, &writer);
    CHECK(!writer.failed && writer.size == bytes.size);
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    struct cluster_map *again = map_decode(&reader);
    CHECK(again != NULL);
    map_free(again);
    slice_release(&bytes);
}

// A map, and then a change to it.
static void run_map(struct wire_reader input)
{
    struct cluster_map *map = map_decode(&input);
    struct cluster_map *changed = map != NULL ? map_apply_change(map, &input) : NULL;

    if (map != NULL) {
        check_round_trip(changed != NULL ? changed : map);
    }
    map_free(changed);
    map_free(map);
}

static void seed_map(void)
{
    struct cluster_map *after = map_copy(sample_map());
    uint8_t bytes[SEED_BYTES];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);

    after->nodes[1].up = !after->nodes[1].up;
    after->drives[2].chunk_count++;
    after->shards[3].epoch++;
    map_encode(sample_map(), &writer);
    map_encode_change(sample_map(), after, &writer);
    fuzz_emit_written(&writer);
    map_free(after);
}

static const struct fuzz_mode modes[] = {
    {.name = "framing", .run = run_framing, .seed = seed_framing},
    {.name = "map", .run = run_map, .seed = seed_map},
    {.name = "request", .run = calls_run_request, .seed = calls_seed_request, .keeps_state = true},
    {.name = "reply", .run = calls_run_reply, .seed = calls_seed_reply, .keeps_state = true},
};

const struct fuzz_target fuzz_rpc = {"rpc", modes, ARRAY_LENGTH(modes)};
