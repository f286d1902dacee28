// The packet sockets of one node, and the rule that deals packets over its cores.
#pragma once

#include "kernel_glue/netlink.h"
#include "net/lwip/network.h"

// Local ports from here up belong to core `port % core_count`. Linux's own end just below.
#define LWIP_FIRST_LOCAL_PORT 61000

struct lwip_core_sockets {
    int ip;  // this core's share of the packets
    int arp; // all of them
};

struct lwip_host {
    struct lwip_options options; // without `interface`
    struct netlink_link link;
    struct lwip_core_sockets sockets[];
};

// How many local ports each core has, and one of the current core's for any number.
uint32_t lwip_host_port_count(const struct lwip_host *host);
uint16_t lwip_host_port(const struct lwip_host *host, uint32_t number);

// Whether a socket may be bound to `ip`.
static inline bool lwip_host_has_ip(const struct lwip_host *host, uint32_t ip)
{
    return ip == 0 || ip == host->options.ip;
}
