// `struct network` on lwIP: one stack on each core, which together act as one host on one link.
//
// The kernel needs no address on the link. A node cannot connect to its own address. A thread runs
// one stack at most. docs/network.md describes the design.
#pragma once

#include "base/error.h"
#include "net/network.h"

// Addresses are in host byte order.
struct lwip_options {
    const char *interface;
    uint32_t ip;
    uint8_t prefix_length;
    uint32_t gateway; // 0 for none
    uint32_t mtu;     // 0 keeps the link's
    uint32_t core_count;
};

// What the cores of one node share. It lasts as long as the process.
struct lwip_host;

// Brings the link up, and opens every core's packet sockets. It needs CAP_NET_RAW and
// CAP_NET_ADMIN, but no carrier yet. Any thread may call it, on a core or not.
int lwip_host_create(const struct lwip_options *options, struct lwip_host **created,
                     struct error *error);

// Starts the current core's stack. Call it once, in a fiber, on each of the cores 0 to
// `core_count` - 1: each gets its share of the connections, whether it has started or not.
struct network *lwip_network_create(struct lwip_host *host);
