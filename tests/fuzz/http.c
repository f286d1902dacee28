// HTTP: the server, the client, and the operations behind the health and admin ports.
#include "admin/api/operations.h"
#include "admin/api/rest.h"
#include "base/memory.h"
#include "net/http/client.h"
#include "net/http/server.h"
#include "tests/fuzz/cluster.h"
#include "tests/fuzz/network.h"
#include "tests/fuzz/samples.h"
#include "tests/support/credentials.h"
#include "tests/support/test.h"

#define HEALTH_PORT 80
#define BODY_MAX_BYTES 600
#define SEED_BYTES (8 * KIB)

const struct tls_subject *__real_tls_peer(const struct stream *stream);
const struct tls_subject *__wrap_tls_peer(const struct stream *stream);

static bool is_operator;

// Both ports have one handler. So with this, a plain stream reaches all that the admin port serves.
const struct tls_subject *__wrap_tls_peer(const struct stream *stream)
{
    static const struct tls_subject subject = {.identity.role = TLS_ROLE_OPERATOR};
    return is_operator ? &subject : __real_tls_peer(stream);
}

// ---- The server

// Hands back what it was sent, in each of the places that a response has for it.
static void echo(void *context, const struct http_request *request, struct http_response *response)
{
    const char *agent = http_header_find(request->headers, "User-Agent");
    char value[32];

    CHECK(request->path[0] == '/');
    CHECK(request->body.size <= BODY_MAX_BYTES && request->body.data[request->body.size] == '\0');
    http_respond(response, 200, "text/plain", (const char *)request->body.data);
    http_response_add_header(response, "Location", request->path);
    if (agent != NULL && http_query_find(request->query, "name", value, sizeof value) == 0) {
        http_response_add_header(response, value, agent);
    }
}

static void serve_echo(struct wire_reader input, struct wire_writer *sent)
{
    struct http_server *server = http_server_create(
        &(struct http_server_options){.handler = echo, .body_max_bytes = BODY_MAX_BYTES});

    http_server_serve(server, fuzz_stream(input, sent));
    http_server_destroy(server);
}

static void run_server(struct wire_reader input)
{
    serve_echo(input, NULL);
}

// Starts a stream's input, and appends the request as the client sends it.
static void put_request(struct wire_writer *writer, const char *method, const char *target,
                        const char *body)
{
    static const struct http_header agent = {"User-Agent", "fuzz"};
    struct http_call call = {
        .method = method,
        .target = target,
        .headers = {&agent, 1},
        .body = body,
        .body_size = strlen(body),
        .deadline = NEVER,
    };
    struct error error;

    wire_put_u8(writer, 0);
    http_exchange(fuzz_stream(wire_reader("", 1), writer), &call, &error);
}

static void seed_server(void)
{
    static const char chunked[] =
        "\7POST http://host/a%20b?x HTTP/1.1\r\nExpect: 100-continue\r\n"
        "Transfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nTrailer: 1\r\n\r\n"
        "HEAD / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n";
    uint8_t bytes[SEED_BYTES];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);

    put_request(&writer, "PUT", "/a/b?name=X%2dy&c=d+e", "body");
    fuzz_emit_written(&writer);
    fuzz_emit(chunked, strlen(chunked));
}

// ---- The client

static void run_client(struct wire_reader input)
{
    struct http_call call = {
        .method = wire_get_u8(&input) % 2 == 0 ? "GET" : "HEAD",
        .target = "/",
        .deadline = NEVER,
        .reply_max_bytes = BODY_MAX_BYTES,
    };
    struct error error;
    uint8_t id[MAP_ID_BYTES];

    if (http_exchange(fuzz_stream(input, NULL), &call, &error) == 0) {
        CHECK(call.reply.size <= BODY_MAX_BYTES && call.reply.data[call.reply.size] == '\0');
        http_header_find(call.reply_headers, "Content-Type");
        yyjson_doc *reply = yyjson_read((const char *)call.reply.data, call.reply.size, 0);
        node_phase_named(json_get_text(yyjson_doc_get_root(reply), "state"));
        json_get_number(yyjson_doc_get_root(reply), "threads");
        json_get_base64(yyjson_doc_get_root(reply), "cluster_id", id, sizeof id);
        yyjson_doc_free(reply);
    }
    http_call_release(&call);
}

static void seed_client(void)
{
    static const char chunked[] = "\2\3HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 503 No\r\n"
                                  "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n";
    uint8_t request_bytes[SEED_BYTES];
    uint8_t response_bytes[SEED_BYTES];
    struct wire_writer request = wire_writer(request_bytes, sizeof request_bytes);
    struct wire_writer response = wire_writer(response_bytes, sizeof response_bytes);

    put_request(
        &request, "PUT", "/",
        "{\"state\":\"running\",\"threads\":2,\"cluster_id\":\"AAAAAAAAAAAAAAAAAAAAAA==\"}");
    wire_put_zeros(&response, 2);
    serve_echo(wire_reader(request.start, request.size), &response);
    fuzz_emit_written(&response);
    fuzz_emit(chunked, strlen(chunked));
}

// ---- The operations, on a stand-in for a node

static struct node_core *running; // or NULL while it stands for one that is unclaimed

static const struct node_report *report(struct admin_node *node)
{
    static const struct node_report unclaimed = {.phase = NODE_UNCLAIMED};
    return &unclaimed;
}

static struct node_health health(struct admin_node *node)
{
    static struct cluster_status status;

    if (running == NULL) {
        return (struct node_health){.phase = NODE_UNCLAIMED, .health = CLUSTER_UNAVAILABLE};
    }
    cluster_status_release(&status);
    cluster_status_get(running->view, &status);
    return (struct node_health){.phase = NODE_RUNNING, .health = status.health, .status = &status};
}

static struct cluster_view *view(struct admin_node *node)
{
    return running->view;
}

static struct fs_client *no_client(struct admin_node *node)
{
    return NULL;
}

static int add_drive(struct admin_node *node, const char *name, uint32_t replaced, uint32_t *id,
                     struct error *error)
{
    return error_set(error, -ENOENT, "there is no drive %s", name);
}

static int wipe_drive(struct admin_node *node, const struct node_wipe *request, struct error *error)
{
    return error_set(error, -ENOENT, "there is no drive %s at %s", request->serial, request->path);
}

static int claim(struct admin_node *node, const struct cluster_map *map,
                 const struct tls_certificate *certificate, struct error *error)
{
    return 0;
}

static int start(struct admin_node *node, const uint8_t cluster_id[MAP_ID_BYTES],
                 struct error *error)
{
    return error_set(error, -EEXIST, "this node has started");
}

static const struct config config = {.network.ports = {.admin = 443, .health = HEALTH_PORT}};
static const struct config_node self = {.name = "node1"};
static struct admin_node stub = {
    .config = &config,
    .self = &self,
    .report = report,
    .health = health,
    .claim = claim,
    .start = start,
    .view = view,
    .client = no_client,
    .add_drive = add_drive,
    .wipe_drive = wipe_drive,
};

static struct fuzz_network *open_ports(void)
{
    static struct fuzz_network network;
    struct error error;

    if (network.listener_count == 0) {
        fuzz_network_init(&network);
        CHECK_EQ(rest_start(&stub, core_current(), &network.network, NULL, &error), 0);
    }
    return &network;
}

// The first byte says whether the operator sends the rest.
static void run_port(struct wire_reader input)
{
    is_operator = wire_get_u8(&input) % 2 == 1;
    fuzz_network_serve(open_ports(), HEALTH_PORT, input, NULL);
    is_operator = false;
}

static void seed_port(void)
{
    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        uint8_t bytes[SEED_BYTES];
        struct wire_writer writer = wire_writer(bytes, sizeof bytes);
        wire_put_u8(&writer, true);
        put_request(&writer, operations[i].method, operations[i].path, "{}");
        fuzz_emit_written(&writer);
    }
}

// The first byte picks an operation. The rest is its JSON.
static void run_json(struct wire_reader input)
{
    const struct operation *operation = &operations[wire_get_u8(&input) % OPERATION_COUNT];
    yyjson_doc *document = yyjson_read((const char *)input.next, input.remaining, 0);
    struct operation_call call = {.node = &stub, .input = yyjson_doc_get_root(document)};

    if (yyjson_is_obj(call.input)) {
        call.output = json_create();
        if (operation->run(&call) != 0) {
            json_put_text(call.output, "error", call.error.message);
        }
        free(json_format(call.output));
        json_destroy(call.output);
    }
    yyjson_doc_free(document);
}

static void seed_json(void)
{
    struct tls_options authority = credentials_authority();
    struct slice map = sample_encoded_map();
    struct json body = json_create();
    char certificate[TLS_PEM_BYTES];

    tls_certificate_to_pem(&authority.certificate, certificate);
    json_put_text(body, "certificate", certificate);
    json_put_base64(body, "map", map.data, map.size);
    json_put_base64(body, "cluster_id", map.data, MAP_ID_BYTES);
    char *text = json_format(body);

    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        uint8_t bytes[SEED_BYTES];
        struct wire_writer writer = wire_writer(bytes, sizeof bytes);
        wire_put_u8(&writer, i);
        wire_put_bytes(&writer, text, strlen(text));
        fuzz_emit_written(&writer);
    }
    free(text);
    json_destroy(body);
    slice_release(&map);
}

static void run_on_node(struct node_core *core, void *input)
{
    running = core;
    run_json(*(struct wire_reader *)input);
    running = NULL;
}

// The same, on a node of a live cluster.
static void run_changes(struct wire_reader input)
{
    fuzz_cluster();
    fuzz_cluster_call(1, run_on_node, &input);
}

static void seed_changes(void)
{
    static const char *const bodies[] = {
        "{\"name\":\"node5\",\"id\":5,\"drive\":\"S1\",\"replaces\":1,\"resumes\":5}",
        ("{\"name\":\"new\",\"address\":\"10.9.9.9\",\"threads\":1,\"domain_id\":1,"
         "\"drives\":[{\"size_bytes\":268435456}]}"),
    };
    for (size_t i = 0; i < OPERATION_COUNT * ARRAY_LENGTH(bodies); i++) {
        const char *body = bodies[i / OPERATION_COUNT];
        uint8_t bytes[SEED_BYTES];
        struct wire_writer writer = wire_writer(bytes, sizeof bytes);
        wire_put_u8(&writer, i % OPERATION_COUNT);
        wire_put_bytes(&writer, body, strlen(body));
        fuzz_emit_written(&writer);
    }
}

static const struct fuzz_mode modes[] = {
    {.name = "server", .run = run_server, .seed = seed_server},
    {.name = "client", .run = run_client, .seed = seed_client},
    {.name = "port", .run = run_port, .seed = seed_port},
    {.name = "json", .run = run_json, .seed = seed_json},
    {.name = "changes", .run = run_changes, .seed = seed_changes, .keeps_state = true},
};

const struct fuzz_target fuzz_http = {"http", modes, ARRAY_LENGTH(modes)};
