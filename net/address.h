// IPv4 addresses as text.
#pragma once

#include "net/network.h"

// Returned by value, so that `net_address_text(address).text` can be an argument.
struct net_text {
    char text[sizeof "255.255.255.255:65535"];
};

struct net_text net_ip_text(uint32_t ip);                     // "10.0.0.1"
struct net_text net_address_text(struct net_address address); // "10.0.0.1:2049"

// Both return 0 or -EINVAL. Leading zeros in an IP address are refused, since some programs read
// them as octal.
int net_ip_parse(const char *text, uint32_t *ip);

// The port may be left out unless `default_port` is 0.
int net_address_parse(const char *text, uint16_t default_port, struct net_address *address);

static inline uint32_t net_prefix_mask(uint8_t prefix_length)
{
    return prefix_length == 0 ? 0 : UINT32_MAX << (32 - prefix_length);
}
