// An HTTP/1.1 client that makes one request on each connection.
#pragma once

#include "net/http/http.h"
#include "net/tls/tls.h"

struct http_call {
    const char *method;
    const char *target;          // the path and query, already percent-encoded
    struct http_headers headers; // besides Host, Content-Length and Connection
    const void *body;
    size_t body_size;
    uint64_t deadline;      // monotonic, for the whole call
    size_t reply_max_bytes; // 0 means 64 MiB

    // Valid from a successful call until http_call_release().
    int status;
    struct http_headers reply_headers;
    struct slice reply;      // followed by a NUL, which `size` does not count
    struct tls_subject peer; // zeroed without TLS
    struct http_message *storage;
};

// Connects, with TLS unless `tls` is NULL, and makes the call. Returns 0 if a whole response came,
// whatever its status.
int http_fetch(struct network *network, struct net_address address, const struct tls_options *tls,
               struct http_call *call, struct error *error);

// The same over an open stream, which it closes. Use it to check tls_peer() before sending.
int http_exchange(struct stream *stream, struct http_call *call, struct error *error);

// Harmless after a call that failed.
void http_call_release(struct http_call *call);
