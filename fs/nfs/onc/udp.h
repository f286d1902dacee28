// ONC RPC over UDP, for the programs that allow it.
//
// A datagram's sender may be forged, so no reply is more than ONC_UDP_GROWTH_MAX times as large as
// its call. One that would be becomes SYSTEM_ERR, and the client has to use TCP.
#pragma once

#include "fs/nfs/onc/call.h"

#define ONC_UDP_GROWTH_MAX 3

// Serves the address on the current core for the life of the node. `service` must last as long.
int onc_udp_serve(struct network *network, struct net_address address,
                  const struct onc_service *service);
