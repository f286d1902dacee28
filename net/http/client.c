#include "net/http/client.h"

#include <stdio.h>

#include "net/address.h"
#include "net/http/message.h"
#include "net/http/text.h"

#define DEFAULT_REPLY_MAX_BYTES (64 * MIB)

static bool is_well_formed(const struct http_call *call)
{
    for (size_t i = 0; i < call->headers.count; i++) {
        const struct http_header *header = &call->headers.items[i];
        if (!http_is_token(header->name) || !http_is_field_value(header->value)) {
            return false;
        }
    }
    return http_is_token(call->method) && call->target[0] == '/' &&
           http_is_field_value(call->target) && strpbrk(call->target, " \t") == NULL;
}

static void send_request(struct connection *connection, const struct http_call *call)
{
    http_send_text(connection, call->method);
    http_send_text(connection, " ");
    http_send_text(connection, call->target);
    http_send_text(connection, " HTTP/1.1\r\n");

    char length[sizeof "18446744073709551615"];
    snprintf(length, sizeof length, "%zu", call->body_size);
    struct payload lines = {0};
    http_append_header(&lines, "Host",
                       net_address_text(connection_stream(connection)->remote).text);
    http_append_header(&lines, "Connection", "close");
    http_append_header(&lines, "Content-Length", length);
    for (size_t i = 0; i < call->headers.count; i++) {
        http_append_header(&lines, call->headers.items[i].name, call->headers.items[i].value);
    }
    connection_send_payload(connection, &lines);
    payload_release(&lines);

    http_send_text(connection, "\r\n");
    connection_send_bytes(connection, call->body, call->body_size);
}

// Leaves the final response in `storage`, past any interim ones.
static int read_response(struct connection *connection, struct http_call *call)
{
    size_t limit = call->reply_max_bytes != 0 ? call->reply_max_bytes : DEFAULT_REPLY_MAX_BYTES;
    int status;
    do {
        http_call_release(call);
        call->storage =
            http_message_create(HTTP_RESPONSE, limit, strcmp(call->method, "HEAD") == 0);
        status = http_message_read_head(call->storage, connection, call->deadline);
        call->status = llhttp_get_status_code(&call->storage->parser);
    } while (status == 0 && call->status < HTTP_STATUS_OK);
    return status == 0 ? http_message_read_body(call->storage, connection, call->deadline) : status;
}

static int explain(int status, struct net_address address, struct error *error)
{
    struct net_text server = net_address_text(address);
    switch (status) {
    case -EKEYREJECTED:
        return error_set(error, status, "%s refused our certificate", server.text);
    case -EPROTO:
        return error_set(error, status, "%s did not answer in HTTP/1.1", server.text);
    case -E2BIG:
    case -EMSGSIZE:
        return error_set(error, status, "the response from %s is too large", server.text);
    case -EPIPE:
        return error_set(error, status, "%s hung up before its response was whole", server.text);
    default:
        return error_set_errno(error, status, "no response from %s", server.text);
    }
}

int http_exchange(struct stream *stream, struct http_call *call, struct error *error)
{
    call->storage = NULL;
    if (!is_well_formed(call)) {
        stream_close(stream);
        return error_set(error, -EINVAL, "the request's method, target or a header is malformed");
    }
    const struct tls_subject *peer = tls_peer(stream);
    call->peer = peer != NULL ? *peer : (struct tls_subject){0};

    struct connection *connection = connection_create(stream);
    send_request(connection, call);
    int status = read_response(connection, call);
    if (status == 0) {
        call->reply_headers = http_message_headers(call->storage);
        call->reply = call->storage->body;
    } else {
        http_call_release(call);
        explain(status, stream->remote, error);
    }
    if (connection_queued_bytes(connection) > 0) {
        connection_shutdown(connection);
    }
    connection_release(connection);
    return status;
}

int http_fetch(struct network *network, struct net_address address, const struct tls_options *tls,
               struct http_call *call, struct error *error)
{
    call->storage = NULL;
    struct stream *stream;
    int status = network_connect(network, address, call->deadline, &stream);
    if (status != 0) {
        return error_set_errno(error, status, "cannot connect to %s",
                               net_address_text(address).text);
    }
    status = tls != NULL ? tls_connect(&stream, tls, call->deadline, error) : 0;
    if (status != 0) {
        stream_close(stream);
        return error_prefix(error, status, "%s", net_address_text(address).text);
    }
    return http_exchange(stream, call, error);
}

void http_call_release(struct http_call *call)
{
    if (call->storage != NULL) {
        http_message_destroy(call->storage);
    }
    call->storage = NULL;
    call->reply_headers = (struct http_headers){0};
    call->reply = (struct slice){0};
}
