// UDP on one core's stack. A datagram that is sent must fit in one frame.
#pragma once

#include "net/lwip/link.h"

// As in struct network_operations.
int lwip_datagram_bind(const struct lwip_host *host, struct net_address address,
                       struct datagram_socket **bound);
