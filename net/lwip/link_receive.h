// The receiving half of the link driver: multishot receives into a ring of 64 KiB buffers.
#pragma once

#include <lwip/netif.h>

#include "net/lwip/host.h"

struct lwip_receiver;

// Feeds `netif` from the reactor's callbacks, for the life of the core.
struct lwip_receiver *lwip_receiver_create(struct netif *netif, struct lwip_core_sockets sockets);
