#include "net/http/server.h"

#include <strings.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/memory.h"
#include "net/address.h"
#include "net/http/message.h"
#include "net/http/response.h"
#include "net/http/text.h"

#define DEFAULT_BODY_MAX_BYTES MIB
#define DEFAULT_CONNECTIONS_MAX 256
#define DEFAULT_TIMEOUT (30 * SECOND)
#define DRAIN_TIME SECOND

// Only a client that reads nothing makes a response of this size wait, so it may be displaced.
#define SMALL_RESPONSE_BYTES (64 * KIB)

struct http_server {
    struct http_server_options options;
    size_t client_count;
    struct list
        waiting; // clients that are due to send a request or take a small response, longest first
};

// Lives on the stack of its connection's fiber.
struct client {
    struct http_server *server;
    struct stream *stream;
    struct connection *connection;
    struct list_link link;
    uint64_t arrival;
    bool is_waiting;
    bool is_displaced;
};

struct http_server *http_server_create(const struct http_server_options *options)
{
    struct http_server *server = MEMORY_NEW(struct http_server);
    server->options = *options;
    if (options->body_max_bytes == 0) {
        server->options.body_max_bytes = DEFAULT_BODY_MAX_BYTES;
    }
    if (options->connections_max == 0) {
        server->options.connections_max = DEFAULT_CONNECTIONS_MAX;
    }
    if (options->timeout == 0) {
        server->options.timeout = DEFAULT_TIMEOUT;
    }
    return server;
}

void http_server_destroy(struct http_server *server)
{
    ASSERT(server->client_count == 0);
    free(server);
}

// ---- The limit on connections

static void set_waiting(struct client *client, bool is_waiting)
{
    if (client->is_waiting && !is_waiting) {
        list_remove(&client->server->waiting, &client->link);
    } else if (!client->is_waiting && is_waiting) {
        list_append(&client->server->waiting, &client->link);
    }
    client->is_waiting = is_waiting;
}

static struct client *find_displaceable(const struct http_server *server)
{
    LIST_FOR_EACH (link, &server->waiting) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (clock_now() - client->arrival >= server->options.grace) {
            return client;
        }
    }
    return NULL;
}

static bool make_room(struct http_server *server)
{
    if (server->client_count < server->options.connections_max) {
        return true;
    }
    struct client *oldest = find_displaceable(server);
    if (oldest == NULL) {
        return false;
    }
    set_waiting(oldest, false);
    oldest->is_displaced = true;
    server->client_count--;
    stream_shutdown(oldest->stream);
    return true;
}

// ---- Requests

// Closing a socket that has unread bytes resets it, and the client may then lose our answer.
static void drain(struct connection *connection)
{
    uint64_t deadline = clock_now() + DRAIN_TIME;
    struct wire_reader bytes;
    while (clock_now() < deadline && connection_peek(connection, 1, deadline, &bytes) == 0) {
        connection_consume(connection, bytes.remaining);
    }
}

static void refuse(struct client *client, int cause)
{
    struct http_response response = {0};
    const char *type = "text/plain";
    if (cause == -EPROTO) {
        http_respond(&response, HTTP_STATUS_BAD_REQUEST, type, "the request is malformed\n");
    } else if (cause == -ETIMEDOUT) {
        http_respond(&response, HTTP_STATUS_REQUEST_TIMEOUT, type, "the request came too slowly\n");
    } else if (cause == -EMSGSIZE) {
        http_respond(&response, HTTP_STATUS_PAYLOAD_TOO_LARGE, type, "the body is too large\n");
    } else if (cause == -E2BIG) {
        http_respond(&response, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE, type,
                     "the address and headers are too large\n");
    } else {
        return;
    }
    struct http_delivery delivery = {.timeout = DRAIN_TIME};
    if (http_response_send(&response, client->connection, delivery) == 0) {
        drain(client->connection);
    }
}

// Splits and decodes the target in place.
static bool split_target(char *target, struct http_request *request)
{
    // RFC 9112, section 3.2.2: a server must accept "http://host/path" too.
    char *authority = target[0] != '/' ? strstr(target, "://") : NULL;
    if (authority != NULL) {
        authority += strlen("://");
        target = authority + strcspn(authority, "/?");
    }
    size_t length = strcspn(target, "?");
    request->query = target[length] == '?' ? target + length + 1 : "";
    if (authority != NULL && length == 0) {
        request->path = "/";
        return true;
    }
    request->path = target;
    return target[0] == '/' && http_decode(target, length, false, target, length + 1);
}

static int read_request(struct client *client, struct http_message *message,
                        struct http_request *request)
{
    uint64_t deadline = clock_now() + client->server->options.timeout;
    int status = http_message_read_head(message, client->connection, deadline);
    if (status != 0) {
        return status;
    }
    if (!split_target(message->target, request)) {
        return -EPROTO;
    }
    request->headers = http_message_headers(message);
    const char *expectation = http_header_find(request->headers, "Expect");
    if (expectation != NULL && strcasecmp(expectation, "100-continue") == 0) {
        http_send_text(client->connection, "HTTP/1.1 100 Continue\r\n\r\n");
    }

    status = http_message_read_body(message, client->connection, deadline);
    llhttp_method_t method = llhttp_get_method(&message->parser);
    request->method = llhttp_method_name(method == HTTP_HEAD ? HTTP_GET : method);
    request->body = message->body;
    request->remote = client->stream->remote;
    request->peer = tls_peer(client->stream);
    return client->is_displaced ? -ECONNRESET : status;
}

// Returns whether the connection can carry another request.
static bool serve_request(struct client *client, struct http_message *message)
{
    const struct http_server_options *options = &client->server->options;
    struct http_request request = {0};
    int status = read_request(client, message, &request);
    if (status != 0) {
        refuse(client, status);
        return false;
    }

    set_waiting(client, false);
    struct http_response response = {.status = HTTP_STATUS_OK};
    options->handler(options->context, &request, &response);
    set_waiting(client, response.body.size <= SMALL_RESPONSE_BYTES);
    struct http_delivery delivery = {
        .omits_body = llhttp_get_method(&message->parser) == HTTP_HEAD,
        // Clients that are never idle cannot be displaced, so they must leave the last place free.
        .keeps_alive =
            message->keeps_alive && client->server->client_count < options->connections_max,
        .timeout = options->timeout,
    };
    return http_response_send(&response, client->connection, delivery) == 0 && delivery.keeps_alive;
}

static void serve_requests(struct client *client)
{
    const struct http_server_options *options = &client->server->options;
    bool is_open = true;
    while (is_open && !client->is_displaced) {
        set_waiting(client, true);
        struct wire_reader first;
        if (connection_peek(client->connection, 1, clock_now() + options->timeout, &first) != 0) {
            return;
        }
        struct http_message *message =
            http_message_create(HTTP_REQUEST, options->body_max_bytes, false);
        is_open = serve_request(client, message);
        http_message_destroy(message);
    }
}

static bool shake_hands(struct client *client)
{
    const struct http_server_options *options = &client->server->options;
    struct error error;
    if (options->tls != NULL &&
        tls_accept(&client->stream, options->tls, clock_now() + options->timeout, &error) != 0) {
        log_debug("HTTPS from %s: %s", net_address_text(client->stream->remote).text,
                  error.message);
        return false;
    }
    return true;
}

void http_server_serve(void *server, struct stream *stream)
{
    struct client client = {.server = server, .stream = stream, .arrival = clock_now()};
    if (!make_room(server)) {
        stream_close(stream);
        return;
    }
    stream->holds_nothing = true;
    client.server->client_count++;
    set_waiting(&client, true);

    if (shake_hands(&client)) {
        client.connection = connection_create(client.stream);
        serve_requests(&client);
        if (connection_queued_bytes(client.connection) > 0) {
            connection_shutdown(client.connection);
        }
        connection_release(client.connection);
    } else {
        stream_close(client.stream);
    }

    set_waiting(&client, false);
    if (!client.is_displaced) {
        client.server->client_count--;
    }
}
