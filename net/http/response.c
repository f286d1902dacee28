#include "net/http/response.h"

#include <llhttp.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "net/http/text.h"

#define PIECE_BYTES (256 * KIB)

void http_response_add_header(struct http_response *response, const char *name, const char *value)
{
    if (http_is_token(name) && http_is_field_value(value)) {
        http_append_header(&response->headers, name, value);
    } else {
        response->is_malformed = true;
    }
}

void http_respond(struct http_response *response, int status, const char *content_type,
                  const char *text)
{
    response->status = status;
    response->content_type = content_type;
    payload_release(&response->body);
    if (*text != '\0') {
        payload_append(&response->body, slice_copy(text, strlen(text)));
    }
}

// llhttp_status_name() aborts on a code that it does not know.
static const char *reason_phrase(int status)
{
#define PHRASE(number, name, text)                                                                 \
    if (status == (number)) {                                                                      \
        return #text;                                                                              \
    }
    HTTP_STATUS_MAP(PHRASE)
#undef PHRASE
    return "";
}

static bool allows_body(int status)
{
    return status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
}

static void send_head(const struct http_response *response, struct connection *connection,
                      bool keeps_alive)
{
    char line[128];
    snprintf(line, sizeof line, "HTTP/1.1 %d %s\r\n", response->status,
             reason_phrase(response->status));
    http_send_text(connection, line);

    time_t now = (time_t)(clock_wall() / SECOND);
    struct tm fields;
    strftime(line, sizeof line, "Date: %a, %d %b %Y %H:%M:%S GMT\r\n", gmtime_r(&now, &fields));
    http_send_text(connection, line);

    if (allows_body(response->status)) {
        snprintf(line, sizeof line, "Content-Length: %zu\r\n", response->body.size);
        http_send_text(connection, line);
    }
    connection_send_payload(connection, &response->headers);
    http_send_text(connection, "X-Content-Type-Options: nosniff\r\n");
    http_send_text(connection,
                   keeps_alive ? "Connection: keep-alive\r\n\r\n" : "Connection: close\r\n\r\n");
}

static int send_body(const struct payload *body, struct connection *connection, uint64_t timeout)
{
    int status;
    size_t offset = 0;
    do {
        struct payload piece = {0};
        size_t size = min_u64(PIECE_BYTES, body->size - offset);
        payload_append_range(&piece, body, offset, size);
        connection_send_payload(connection, &piece);
        payload_release(&piece);
        offset += size;
        status = connection_wait_queued(connection, 0, clock_now() + timeout);
    } while (status == 0 && offset < body->size);
    return status;
}

int http_response_send(struct http_response *response, struct connection *connection,
                       struct http_delivery delivery)
{
    if (response->content_type != NULL) {
        http_response_add_header(response, "Content-Type", response->content_type);
    }
    if (response->is_malformed) {
        payload_release(&response->headers);
        payload_release(&response->body);
        response->status = HTTP_STATUS_INTERNAL_SERVER_ERROR;
    }
    send_head(response, connection, delivery.keeps_alive);
    if (delivery.omits_body || !allows_body(response->status)) {
        payload_release(&response->body);
    }

    int status = send_body(&response->body, connection, delivery.timeout);
    payload_release(&response->headers);
    payload_release(&response->body);
    return status;
}
