// Sends the server's responses.
#pragma once

#include "net/connection.h"
#include "net/http/server.h"

struct http_delivery {
    bool omits_body;
    bool keeps_alive;
    uint64_t timeout; // for each piece
};

// Releases the response, and returns once the stream has accepted all of it.
int http_response_send(struct http_response *response, struct connection *connection,
                       struct http_delivery delivery);
