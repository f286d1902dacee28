// Reads one request or response from a connection, within limits.
#pragma once

#include <llhttp.h>

#include "net/connection.h"
#include "net/http/http.h"

struct http_message {
    llhttp_t parser;
    char *target; // of a request
    struct http_header headers[HTTP_HEADERS_MAX];
    size_t header_count;
    bool keeps_alive;
    struct slice body; // once it is whole, a NUL follows it

    // The rest is the reader's own.
    size_t body_max_bytes;
    bool has_no_body;
    bool has_head;
    bool is_whole;
    int failure;
    size_t body_size;
    size_t text_start; // of the string that is being collected
    size_t text_size;
    char text[HTTP_HEAD_MAX];
};

// `has_no_body` is for the response to a HEAD.
struct http_message *http_message_create(llhttp_type_t type, size_t body_max_bytes,
                                         bool has_no_body);
void http_message_destroy(struct http_message *message);

// Call these in turn. They fail with -EPROTO for bad syntax, -E2BIG for a head and -EMSGSIZE for a
// body that is too large, or with an error of the connection. No later byte is consumed.
int http_message_read_head(struct http_message *message, struct connection *connection,
                           uint64_t deadline);
int http_message_read_body(struct http_message *message, struct connection *connection,
                           uint64_t deadline);

static inline struct http_headers http_message_headers(const struct http_message *message)
{
    return (struct http_headers){.items = message->headers, .count = message->header_count};
}
