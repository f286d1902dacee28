#include "net/tls/tls.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/sync.h"
#include "net/sockets.h"
#include "net/tls/authenticator.h"
#include "tests/support/credentials.h"
#include "tests/support/loopback.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

#define PATIENCE (60 * SECOND)

// Two ends of a TCP connection, each with its options and its outcome.
struct side {
    struct tls_options options;
    struct stream *stream;
    uint32_t node;
    int status;
    struct error error;
};

struct pair {
    struct network *network;
    struct net_address address;
    struct side client;
    struct side server;
};

static void keep_stream(void *context, struct stream *stream)
{
    struct pair *pair = context;
    pair->server.stream = stream;
}

static void join(struct pair *pair, struct tls_options client, struct tls_options server)
{
    if (pair->network == NULL) {
        pair->network = sockets_network_create(NULL);
        pair->address = loopback_listen(pair->network, keep_stream, pair);
    }
    pair->client = (struct side){.options = client};
    pair->server = (struct side){.options = server};
    CHECK_EQ(network_connect(pair->network, pair->address, NEVER, &pair->client.stream), 0);
    while (pair->server.stream == NULL) {
        fiber_sleep(MILLISECOND);
    }
}

// Closing goes on in the background, and the leak check must see its end.
static void part(struct pair *pair)
{
    stream_close(pair->client.stream);
    stream_close(pair->server.stream);
    for (size_t turn = 0; turn < 10; turn++) {
        fiber_yield();
    }
}

static void accept_tls(void *argument)
{
    struct side *side = argument;
    side->status = tls_accept(&side->stream, &side->options, clock_now() + PATIENCE, &side->error);
}

static void shake_hands(struct pair *pair, struct tls_options client, struct tls_options server)
{
    join(pair, client, server);
    struct fiber_group group = {0};
    fiber_group_spawn(&group, accept_tls, &pair->server);
    struct side *side = &pair->client;
    side->status = tls_connect(&side->stream, &side->options, clock_now() + PATIENCE, &side->error);
    fiber_group_wait(&group);
}

static void write_text(struct stream *stream, const char *text)
{
    struct payload payload = {0};
    payload_append(&payload, slice_copy(text, strlen(text)));
    CHECK_EQ(stream_write(stream, &payload), 0);
    payload_release(&payload);
}

static void expect_bytes(struct stream *stream, const void *bytes, size_t size)
{
    uint8_t piece[5000];
    for (size_t done = 0; done < size;) {
        int64_t count = stream_read(stream, piece, min_u64(sizeof piece, size - done), NEVER);
        CHECK(count > 0);
        CHECK_BYTES(piece, (const uint8_t *)bytes + done, count);
        done += count;
    }
}

static struct slice bulk;

static void write_bulk(void *stream)
{
    struct payload payload = {0};
    for (size_t size = 1; payload.size < bulk.size; size = size * 7 % 100003) {
        payload_append(&payload, slice_copy(bulk.data + payload.size,
                                            min_u64(size, bulk.size - payload.size)));
    }
    CHECK_EQ(stream_write(stream, &payload), 0);
    payload_release(&payload);
}

static void read_bulk(void *stream)
{
    expect_bytes(stream, bulk.data, bulk.size);
}

FIBER_TEST(both_sides_learn_who_the_other_is_and_stream_at_once)
{
    struct tls_options authority = credentials_authority();
    struct pair pair = {0};
    shake_hands(&pair, credentials_operator(&authority), credentials_node(&authority, 1, 5));
    CHECK_EQ(pair.client.status, 0);
    CHECK_EQ(pair.server.status, 0);
    CHECK_EQ(tls_peer(pair.client.stream)->identity.node, 5);
    CHECK_EQ(tls_peer(pair.server.stream)->identity.role, TLS_ROLE_OPERATOR);
    uint8_t byte;
    CHECK_EQ(stream_read(pair.client.stream, &byte, 1, clock_now() + MILLISECOND), -ETIMEDOUT);

    bulk = slice_allocate(10 * MIB);
    for (size_t i = 0; i < bulk.size; i++) {
        bulk.data[i] = (uint8_t)(i % 251);
    }
    struct fiber_group group = {0};
    fiber_group_spawn(&group, write_bulk, pair.client.stream);
    fiber_group_spawn(&group, write_bulk, pair.server.stream);
    fiber_group_spawn(&group, read_bulk, pair.client.stream);
    fiber_group_spawn(&group, read_bulk, pair.server.stream);
    fiber_group_wait(&group);

    stream_close(pair.client.stream);
    CHECK_EQ(stream_read(pair.server.stream, &byte, 1, NEVER), 0);
    stream_close(pair.server.stream);
    fiber_sleep(MILLISECOND);
}

static void check_client_refused(struct pair *pair, struct tls_options client,
                                 struct tls_options server)
{
    shake_hands(pair, client, server);
    CHECK_EQ(pair->server.status, -EKEYREJECTED);
    CHECK_EQ(pair->client.status, 0);
    uint8_t byte;
    CHECK_EQ(stream_read(pair->client.stream, &byte, 1, NEVER), -EKEYREJECTED);
    part(pair);
}

FIBER_TEST(a_server_refuses_clients_as_its_trust_says)
{
    struct tls_options authority = credentials_authority();
    struct tls_options other = credentials_authority();
    struct tls_options server = credentials_node(&authority, 1, 1);
    struct tls_options anonymous = {.authority = authority.certificate};
    struct tls_options foreign = credentials_operator(&other);
    foreign.authority = authority.certificate;

    struct pair pair = {0};
    check_client_refused(&pair, anonymous, server);
    check_client_refused(&pair, foreign, server);
    server.trust = TLS_TRUST_OPTIONAL;
    check_client_refused(&pair, foreign, server);

    shake_hands(&pair, anonymous, server);
    CHECK_EQ(pair.server.status, 0);
    CHECK(tls_peer(pair.server.stream) == NULL);
    part(&pair);
}

FIBER_TEST(a_certificate_is_worthless_without_its_key)
{
    struct tls_options authority = credentials_authority();
    struct tls_options genuine = credentials_node(&authority, 1, 1);
    struct tls_options keyless = credentials_node(&authority, 1, 2);
    keyless.key = genuine.key;

    struct pair pair = {0};
    genuine.trust = TLS_TRUST_OPTIONAL;
    shake_hands(&pair, keyless, genuine);
    CHECK_EQ(pair.server.status, -EPROTO);
    part(&pair);
    shake_hands(&pair, (struct tls_options){.trust = TLS_TRUST_ANYONE}, keyless);
    CHECK_EQ(pair.client.status, -EPROTO);
    part(&pair);
}

FIBER_TEST(an_uncertified_server_passes_only_a_client_that_trusts_anyone)
{
    struct tls_options authority = credentials_authority();
    struct tls_options server = credentials_node(&authority, 1, 1);
    struct tls_options client = credentials_operator(&authority);
    struct error error;
    CHECK_EQ(tls_certificate_self_sign(&server.key, "new", &server.certificate, &error), 0);

    struct pair pair = {0};
    shake_hands(&pair, client, server);
    CHECK_EQ(pair.client.status, -EKEYREJECTED);
    CHECK(pair.server.status < 0);
    part(&pair);

    client.trust = TLS_TRUST_ANYONE;
    shake_hands(&pair, client, server);
    CHECK_EQ(pair.client.status, 0);
    struct tls_public_key key;
    CHECK_EQ(tls_key_public(&server.key, &key, &error), 0);
    CHECK_BYTES(&tls_peer(pair.client.stream)->public_key, &key, sizeof key);
    CHECK_EQ(tls_peer(pair.server.stream)->identity.role, TLS_ROLE_OPERATOR);
    part(&pair);
}

FIBER_TEST(silence_and_plain_text_fail_a_handshake)
{
    struct tls_options authority = credentials_authority();
    struct pair pair = {0};
    join(&pair, authority, credentials_node(&authority, 1, 1));
    struct side *server = &pair.server;
    CHECK_EQ(tls_accept(&server->stream, &server->options, clock_now() + 10 * MILLISECOND,
                        &server->error),
             -ETIMEDOUT);
    write_text(pair.client.stream, "GET / HTTP/1.1\r\n\r\n");
    accept_tls(server);
    CHECK_EQ(server->status, -EPROTO);
    part(&pair);
}

// ---- The authenticator

static void accept_node(void *argument)
{
    struct side *side = argument;
    struct rpc_authenticator authenticator = tls_authenticator(&side->options);
    side->status = authenticator.accept(authenticator.context, side->stream, &side->node,
                                        clock_now() + PATIENCE);
}

// The client's plain text follows its last flight at once, so the server finds both together.
static void authenticate(struct pair *pair, struct tls_options client, struct tls_options server)
{
    join(pair, client, server);
    struct fiber_group group = {0};
    fiber_group_spawn(&group, accept_node, &pair->server);
    struct rpc_authenticator authenticator = tls_authenticator(&pair->client.options);
    pair->client.status = authenticator.connect(authenticator.context, pair->client.stream, 2,
                                                clock_now() + PATIENCE);
    write_text(pair->client.stream, "request");
    fiber_group_wait(&group);
}

static void authenticate_repeatedly(void *authority)
{
    struct pair pair = {0};
    for (uint32_t node = 3; node < 8; node++) {
        authenticate(&pair, credentials_node(authority, 1, node),
                     credentials_node(authority, 1, 2));
        CHECK_EQ(pair.client.status, 0);
        CHECK_EQ(pair.server.status, 0);
        CHECK_EQ(pair.server.node, node);
        expect_bytes(pair.server.stream, "request", 7);
        write_text(pair.server.stream, "reply");
        expect_bytes(pair.client.stream, "reply", 5);
        part(&pair);
    }
}

static void *authenticate_on_thread(void *authority)
{
    run_fiber(authenticate_repeatedly, authority);
    return NULL;
}

TEST(nodes_authenticate_on_many_threads_and_go_on_in_plain_text)
{
    struct tls_options authority = credentials_authority();
    pthread_t threads[4];
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, authenticate_on_thread, &authority), 0);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
}

FIBER_TEST(the_authenticator_checks_authority_role_cluster_and_node)
{
    struct tls_options authority = credentials_authority();
    struct tls_options other = credentials_authority();
    struct tls_options server = credentials_node(&authority, 1, 2);
    struct tls_options foreign = credentials_node(&other, 1, 1);
    foreign.authority = authority.certificate;
    struct pair pair = {0};

    authenticate(&pair, foreign, server);
    CHECK_EQ(pair.server.status, -EKEYREJECTED);
    part(&pair);
    authenticate(&pair, credentials_operator(&authority), credentials_node(&authority, 0, 2));
    CHECK_EQ(pair.server.status, -EACCES);
    part(&pair);
    authenticate(&pair, credentials_node(&authority, 9, 1), server);
    CHECK_EQ(pair.client.status, -EACCES);
    CHECK_EQ(pair.server.status, -EACCES);
    part(&pair);
    authenticate(&pair, server, credentials_node(&authority, 1, 3));
    CHECK_EQ(pair.client.status, -EACCES);
    part(&pair);
}

static int echo(void *context, struct rpc_request *request)
{
    wire_put_u32(&request->results, request->peer);
    payload_append_range(&request->reply_payload, &request->payload, 0, request->payload.size);
    return 0;
}

static bool resolve(void *context, uint32_t node, struct net_address *address)
{
    *address = *(struct net_address *)context;
    return true;
}

FIBER_TEST(rpc_runs_over_the_authenticator_and_real_sockets)
{
    static struct rpc *nodes[2];
    struct tls_options authority = credentials_authority();
    struct tls_options credentials[2];
    struct network *network = sockets_network_create(NULL);
    struct net_address address = loopback_free_address();
    for (uint32_t i = 0; i < 2; i++) {
        credentials[i] = credentials_node(&authority, 1, i + 1);
        nodes[i] = rpc_create(&(struct rpc_options){network, i + 1, address,
                                                    tls_authenticator(&credentials[i]), resolve,
                                                    &address, .connect_timeout = PATIENCE});
    }
    rpc_register(nodes[1], RPC_SERVICE_CHUNKS, echo, NULL);
    CHECK_EQ(rpc_listen(nodes[1]), 0);

    struct payload payload = {0};
    payload_append_zeros(&payload, RPC_PAYLOAD_MAX);
    struct rpc_call call = {
        .node = 2, .method = RPC_SERVICE_CHUNKS, .timeout = PATIENCE, .payload = &payload};
    CHECK_EQ(rpc_call(nodes[0], &call), 0);
    CHECK_EQ(wire_get_u32(&call.results), 1);
    CHECK_EQ(call.reply_payload.size, payload.size);
    rpc_call_release(&call);
    call.node = 3;
    CHECK_EQ(rpc_call(nodes[0], &call), -ENOTCONN);
    rpc_call_release(&call);

    payload_release(&payload);
    rpc_disconnect(nodes[0], 2);
    for (size_t turn = 0; turn < 20; turn++) {
        fiber_sleep(5 * MILLISECOND);
    }
}
