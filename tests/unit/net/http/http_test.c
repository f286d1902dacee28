#include <stdio.h>

#include "base/clock.h"
#include "net/connection.h"
#include "net/http/client.h"
#include "net/http/server.h"
#include "net/sockets.h"
#include "tests/support/credentials.h"
#include "tests/support/loopback.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

#define PATIENCE (60 * SECOND)
#define IMAGE_BYTES (30 * MIB)
#define CURL "curl -q -sS --noproxy '*' "

static struct network *network;
static struct http_server *server;
static struct net_address address;
static size_t open_count;
static size_t handled;
static struct error error;

static void handle(void *context, const struct http_request *request,
                   struct http_response *response)
{
    handled++;
    if (strcmp(request->path, "/image") == 0) {
        payload_append_zeros(&response->body, IMAGE_BYTES);
        return;
    }
    if (strcmp(request->path, "/split") == 0) {
        http_response_add_header(response, "Location", "a\r\nSet-Cookie: b");
        return;
    }
    const char *tag = http_header_find(request->headers, "x-tag");
    char text[256];
    snprintf(text, sizeof text, "<%s|%s|%s|%s|%zu:%.20s|%s>", request->method, request->path,
             request->query, tag != NULL ? tag : "-", request->body.size, request->body.data,
             request->peer != NULL ? request->peer->identity.name : "-");
    http_response_add_header(response, "X-Answer", "yes");
    http_respond(response, 201, "text/plain", text);
}

static void serve(void *context, struct stream *stream)
{
    open_count++;
    http_server_serve(server, stream);
    open_count--;
}

static void start(struct http_server_options options)
{
    options.handler = handle;
    server = http_server_create(&options);
    network = sockets_network_create(NULL);
    address = loopback_listen(network, serve, NULL);
}

static void wait_for_connections(size_t count)
{
    do {
        fiber_sleep(MILLISECOND);
    } while (open_count != count);
}

static void stop(void)
{
    wait_for_connections(0);
    fiber_sleep(MILLISECOND);
    http_server_destroy(server);
}

static struct connection *dial(const char *text)
{
    struct stream *stream;
    CHECK_EQ(network_connect(network, address, NEVER, &stream), 0);
    struct connection *connection = connection_create(stream);
    connection_send_bytes(connection, text, strlen(text));
    return connection;
}

// All that the server says before it hangs up.
static const char *transcript(struct connection *connection)
{
    static char text[4096];
    struct wire_writer out = wire_writer(text, sizeof text);
    struct wire_reader bytes;
    int status;
    while ((status = connection_peek(connection, 1, clock_now() + PATIENCE, &bytes)) == 0) {
        wire_put_bytes(&out, bytes.next, bytes.remaining);
        connection_consume(connection, bytes.remaining);
    }
    CHECK(status != -ETIMEDOUT);
    wire_put_u8(&out, 0);
    CHECK(!out.failed);
    connection_release(connection);
    return text;
}

TEST(query_parameters_are_decoded)
{
    char value[6];
    const char *query = "ab=1&a=x+%2Fy&flag&nul=%00&cut=%4&long=123456";
    CHECK_EQ(http_query_find(query, "a", value, sizeof value), 0);
    CHECK_STR(value, "x /y");
    CHECK_EQ(http_query_find(query, "flag", value, sizeof value), 0);
    CHECK_STR(value, "");
    CHECK_EQ(http_query_find(query, "b", value, sizeof value), -ENOENT);
    CHECK_EQ(http_query_find(query, "nul", value, sizeof value), -EINVAL);
    CHECK_EQ(http_query_find(query, "cut", value, sizeof value), -EINVAL);
    CHECK_EQ(http_query_find(query, "long", value, sizeof value), -EINVAL);
}

FIBER_TEST(pipelined_requests_are_answered_however_they_are_cut)
{
    start((struct http_server_options){0});
    const char *requests = "GET /a%20b+?x=%20 HTTP/1.1\r\nEmpty:\r\nX-Tag:  t u \r\n\r\n"
                           "HEAD /head HTTP/1.1\r\n\r\n"
                           "PUT /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                           "2\r\nab\r\n1\r\nc\r\n0\r\nX-Tag: trailer\r\n\r\n"
                           "POST http://host?q HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi";
    for (int by_byte = 0; by_byte < 2; by_byte++) {
        struct connection *connection = dial(by_byte ? "" : requests);
        for (const char *next = requests; by_byte && *next != '\0'; next++) {
            connection_send_bytes(connection, next, 1);
            fiber_sleep(100 * MICROSECOND);
        }
        const char *text = transcript(connection);
        CHECK_CONTAINS(text, "<GET|/a b+|x=%20|t u|0:|->");
        CHECK(strstr(text, "/head") == NULL);
        CHECK_CONTAINS(text, "<PUT|/c||-|3:abc|->");
        CHECK_CONTAINS(text, "Connection: close\r\n\r\n<POST|/|q|-|2:hi|->");
    }
    CHECK_EQ(handled, 8);
    stop();
}

static const char *repeated(const char *start_text, const char *piece, size_t count)
{
    static char text[64 * KIB];
    char *next = stpcpy(text, start_text);
    for (size_t i = 0; i < count; i++) {
        next = stpcpy(next, piece);
    }
    return text;
}

FIBER_TEST(bad_requests_get_their_status_and_never_reach_the_handler)
{
    start((struct http_server_options){.body_max_bytes = 4});
    CHECK_CONTAINS(transcript(dial("nonsense\r\n\r\n")), " 400 ");
    CHECK_CONTAINS(transcript(dial("GET /%00 HTTP/1.1\r\n\r\n")), " 400 ");
    CHECK_CONTAINS(transcript(dial("PUT / HTTP/1.1\r\nContent-Length: 1\r\n"
                                   "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n")),
                   " 400 ");
    CHECK_CONTAINS(transcript(dial("PUT / HTTP/1.1\r\nContent-Length: 5\r\n\r\n")), " 413 ");
    CHECK_CONTAINS(
        transcript(dial("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nabcde\r\n")),
        " 413 ");
    CHECK_CONTAINS(transcript(dial(repeated("GET /", "a", HTTP_HEAD_MAX))), " 431 ");
    CHECK_CONTAINS(transcript(dial(repeated("", "\r\n", HTTP_HEAD_MAX))), " 431 ");
    CHECK_CONTAINS(transcript(dial(repeated("GET / HTTP/1.1\r\n", "a: b\r\n", 101))), " 431 ");
    CHECK_EQ(handled, 0);

    const char *text = transcript(dial("GET /split HTTP/1.0\r\n\r\n"));
    CHECK_CONTAINS(text, " 500 ");
    CHECK(strstr(text, "Cookie") == NULL);
    stop();
}

FIBER_TEST(clients_that_are_idle_slow_or_deaf_are_dropped)
{
    start((struct http_server_options){.timeout = 300 * MILLISECOND});
    CHECK_STR(transcript(dial("")), "");
    CHECK_CONTAINS(transcript(dial("GET / HT")), " 408 ");
    struct connection *deaf = dial("GET /image HTTP/1.1\r\n\r\n");
    while (handled == 0) {
        fiber_sleep(MILLISECOND);
    }
    wait_for_connections(0);
    connection_release(deaf);
    stop();
}

FIBER_TEST(at_the_limit_an_idle_connection_gives_way_and_a_busy_one_does_not)
{
    start((struct http_server_options){.connections_max = 1, .timeout = 2 * PATIENCE});
    struct connection *idle = dial("");
    wait_for_connections(1);
    struct connection *busy = dial("GET /image HTTP/1.1\r\n\r\n");
    CHECK_STR(transcript(idle), "");
    while (handled == 0) {
        fiber_sleep(MILLISECOND);
    }
    CHECK_STR(transcript(dial("GET / HTTP/1.0\r\n\r\n")), "");
    struct slice most;
    CHECK_EQ(connection_read(busy, IMAGE_BYTES, NEVER, &most), 0);
    slice_release(&most);
    connection_release(busy);
    stop();
}

FIBER_TEST(a_connection_within_its_grace_does_not_give_way)
{
    start((struct http_server_options){.connections_max = 1, .grace = PATIENCE});
    struct connection *first = dial("GET / HTTP/1.0\r\n");
    wait_for_connections(1);
    CHECK_STR(transcript(dial("GET / HTTP/1.0\r\n\r\n")), "");
    connection_send_bytes(first, "\r\n", 2);
    CHECK_CONTAINS(transcript(first), " 201 ");
    stop();
}

FIBER_TEST(the_client_and_server_meet_over_tls)
{
    struct tls_options authority = credentials_authority();
    struct tls_options node = credentials_node(&authority, 1, 4);
    struct tls_options admin = credentials_operator(&authority);
    start((struct http_server_options){.tls = &node});

    struct http_call call = {
        .method = "POST",
        .target = "/p?q",
        .headers = {&(struct http_header){"X-Tag", "t"}, 1},
        .body = "body",
        .body_size = 4,
        .deadline = clock_now() + PATIENCE,
    };
    CHECK_EQ(http_fetch(network, address, &admin, &call, &error), 0);
    CHECK_EQ(call.status, 201);
    CHECK_STR((const char *)call.reply.data, "<POST|/p|q|t|4:body|admin>");
    CHECK_STR(http_header_find(call.reply_headers, "X-ANSWER"), "yes");
    CHECK_EQ(call.peer.identity.node, 4);
    http_call_release(&call);

    call.target = "/image";
    call.method = "HEAD";
    CHECK_EQ(http_fetch(network, address, &admin, &call, &error), 0);
    CHECK_EQ(call.reply.size, 0);
    http_call_release(&call);
    call.method = "GET";
    CHECK_EQ(http_fetch(network, address, &admin, &call, &error), 0);
    CHECK_EQ(call.reply.size, IMAGE_BYTES);
    http_call_release(&call);
    call.reply_max_bytes = MIB;
    CHECK_EQ(http_fetch(network, address, &admin, &call, &error), -EMSGSIZE);
    call.target = "/a\r\nb";
    CHECK_EQ(http_fetch(network, address, &admin, &call, &error), -EINVAL);

    struct tls_options anonymous = {.authority = authority.certificate};
    call.target = "/";
    CHECK_EQ(http_fetch(network, address, &anonymous, &call, &error), -EKEYREJECTED);
    CHECK_CONTAINS(error.message, "refused our certificate");
    stop();
}

// Answers with `context` and hangs up, or with NULL says nothing.
static void recite(void *context, struct stream *stream)
{
    const char *const *text = context;
    struct connection *connection = connection_create(stream);
    struct wire_reader bytes;
    connection_peek(connection, *text != NULL ? 1 : KIB, NEVER, &bytes);
    if (*text != NULL) {
        connection_send_bytes(connection, *text, strlen(*text));
    }
    connection_release(connection);
}

FIBER_TEST(the_client_tells_whole_responses_from_broken_ones)
{
    const char *text = NULL;
    network = sockets_network_create(NULL);
    address = loopback_listen(network, recite, &text);
    struct http_call call = {.method = "GET", .target = "/", .deadline = clock_now() + SECOND / 10};
    CHECK_EQ(http_fetch(network, address, NULL, &call, &error), -ETIMEDOUT);

    call.deadline = clock_now() + PATIENCE;
    text = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 404 Not Found\r\n\r\nuntil the end";
    CHECK_EQ(http_fetch(network, address, NULL, &call, &error), 0);
    CHECK_EQ(call.status, 404);
    CHECK_STR((const char *)call.reply.data, "until the end");
    http_call_release(&call);
    text = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort";
    CHECK_EQ(http_fetch(network, address, NULL, &call, &error), -EPIPE);
    text = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nshort\r\n";
    CHECK_EQ(http_fetch(network, address, NULL, &call, &error), -EPIPE);
    text = "SSH-2.0\r\n";
    CHECK_EQ(http_fetch(network, address, NULL, &call, &error), -EPROTO);
    fiber_sleep(10 * MILLISECOND);
}

FIBER_TEST(curl_reuses_a_connection_uploads_and_fetches_a_boot_image)
{
    start((struct http_server_options){0});
    const char *output;
    loopback_run(&output, CURL "-w '%%{num_connects}' 'http://127.0.0.1:%u/[1-2]'", address.port);
    CHECK_STR(output, "<GET|/1||-|0:|->1<GET|/2||-|0:|->0");
    loopback_run(&output,
                 "head -c 900000 /dev/zero | " CURL "--expect100-timeout 999 -T - 127.0.0.1:%u/up",
                 address.port);
    CHECK_STR(output, "<PUT|/up||-|900000:|->");
    loopback_run(&output, CURL "--http2 -d body 127.0.0.1:%u/h2c", address.port);
    CHECK_STR(output, "<POST|/h2c||-|4:body|->");
    loopback_run(&output, CURL "127.0.0.1:%u/image | wc -c", address.port);
    CHECK_STR(output, "31457280\n");
    stop();
}

FIBER_TEST(curl_verifies_the_server_and_may_show_a_certificate)
{
    struct tls_options authority = credentials_authority();
    struct tls_options node = credentials_node(&authority, 1, 1);
    struct tls_options admin = credentials_operator(&authority);
    credentials_save(&authority, "ca");
    credentials_save(&admin, "admin");
    node.trust = TLS_TRUST_OPTIONAL;
    start((struct http_server_options){.tls = &node});

    const char *output;
    loopback_run(&output, CURL "--cacert ca.pem https://127.0.0.1:%u/", address.port);
    CHECK_STR(output, "<GET|/||-|0:|->");
    loopback_run(&output, CURL "--cacert ca.pem -E admin.pem --key admin.key https://127.0.0.1:%u/",
                 address.port);
    CHECK_STR(output, "<GET|/||-|0:|admin>");
    CHECK(loopback_run(&output, CURL "--cacert ca.pem --tls-max 1.2 https://127.0.0.1:%u/",
                       address.port) != 0);
    CHECK_EQ(handled, 2);
    stop();
}
