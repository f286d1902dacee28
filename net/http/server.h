// A small HTTP/1.1 server, with keep-alive, for requests that fit in memory.
//
// A server belongs to one core. Requests that are malformed, too large or too slow are answered
// with their status code, and never reach the handler.
#pragma once

#include "net/http/http.h"
#include "net/tls/tls.h"

// Valid until the handler returns.
struct http_request {
    const char *method; // HEAD arrives as "GET", and its body is left out for you
    const char *path;   // starts with "/"; percent-decoded, so it may hold ".." or any byte but NUL
    const char *query;  // as sent, without the "?"; "" if there is none
    struct http_headers headers;
    struct slice body; // followed by a NUL, which `size` does not count
    struct net_address remote;
    const struct tls_subject *peer; // as tls_peer() gives it, so possibly NULL
};

struct http_response {
    int status;               // starts as 200
    const char *content_type; // must outlive the handler; may be NULL
    struct payload body;      // sent by reference, then released

    // Set by http_response_add_header().
    struct payload headers;
    bool is_malformed;
};

// A name or value that could break out of its line turns the response into a 500.
void http_response_add_header(struct http_response *response, const char *name, const char *value);

// Sets the status, the type, and a copy of `text` as the body.
void http_respond(struct http_response *response, int status, const char *content_type,
                  const char *text);

// Runs in the connection's fiber, and may block.
typedef void (*http_handler)(void *context, const struct http_request *request,
                             struct http_response *response);

// A limit that is 0 gets its default.
struct http_server_options {
    http_handler handler;
    void *context;
    const struct tls_options *tls; // NULL for plain HTTP; read anew for each connection
    size_t body_max_bytes;         // 1 MiB
    // 256. One more displaces the client that has been longest in sending a request, or in taking a
    // small response, if there is one.
    size_t connections_max;
    // None. A client is not displaced for this long after it arrives, so that a stream of newcomers
    // cannot cut off every handshake. They are refused instead.
    uint64_t grace;
    // 30 s: for a handshake, for a request to start, for it to arrive whole, and for each 256 KiB
    // of a response to be taken.
    uint64_t timeout;
};

struct http_server;

struct http_server *http_server_create(const struct http_server_options *options);

// No connection may be left.
void http_server_destroy(struct http_server *server);

// Serves a stream to its end, and closes it. It is a stream_handler:
//     network_listen(network, address, http_server_serve, server);
void http_server_serve(void *server, struct stream *stream);
