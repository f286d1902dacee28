// A network whose only peer sends the bytes of an input, and takes whatever it is sent.
#pragma once

#include "base/sync.h"
#include "base/wire.h"
#include "net/network.h"

#define FUZZ_CLIENT_IP 0x0a090001
#define FUZZ_PORTS_MAX 4

struct fuzz_listener {
    uint16_t port;
    stream_handler handler;
    void *context;
};

struct fuzz_network {
    struct network network;
    struct fuzz_listener listeners[FUZZ_PORTS_MAX];
    size_t listener_count;

    struct wire_reader replies; // what a server sends on the next connection to it

    struct datagram_socket socket; // stands for every port that is bound
    struct wire_reader datagram;
    bool has_datagram;
    struct waitlist datagram_moved;
};

void fuzz_network_init(struct fuzz_network *network);

// The input's first byte says how much one read takes of the rest: 0 for all. The stream ends after
// the last byte. What is written to it goes to `sent` while that has room; it may be NULL.
struct stream *fuzz_stream(struct wire_reader input, struct wire_writer *sent);

// Connects such a stream to a port, and returns when the port's handler does.
void fuzz_network_serve(struct fuzz_network *network, uint16_t port, struct wire_reader input,
                        struct wire_writer *sent);

// Returns once the datagram has been received.
void fuzz_network_deliver(struct fuzz_network *network, struct wire_reader datagram);
