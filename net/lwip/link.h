// One core's link driver: frames between lwIP and the packet sockets, through the reactor.
#pragma once

#include <lwip/netif.h>

#include "net/lwip/host.h"

struct lwip_link;

// Gives the current core's stack its interface, and starts to receive.
struct lwip_link *lwip_link_create(const struct lwip_host *host);

struct netif *lwip_link_netif(struct lwip_link *link);

// Hands this turn's frames to the reactor. Only a reactor hook may call it.
void lwip_link_flush(struct lwip_link *link);

// Releases a slice that lwIP has sent by reference, once no waiting frame can refer to it.
void lwip_link_release(struct lwip_link *link, struct slice slice);

static inline ip_addr_t lwip_ip(uint32_t ip)
{
    return (ip_addr_t){lwip_htonl(ip)};
}

static inline struct net_address lwip_address(const ip_addr_t *ip, uint16_t port)
{
    return (struct net_address){lwip_ntohl(ip->addr), port};
}
