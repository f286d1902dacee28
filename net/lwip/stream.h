// One core's TCP connections, as streams.
#pragma once

#include "base/list.h"
#include "net/lwip/link.h"

// Set the first two fields, and zero the rest.
struct lwip_streams {
    const struct lwip_host *host;
    struct lwip_link *link;
    struct list all;
    struct list touched;  // those with something to do at the end of the turn
    uint64_t next_expiry; // no stream's timer is earlier
};

// As in struct network_operations.
int lwip_streams_listen(struct lwip_streams *streams, struct net_address address,
                        stream_handler handler, void *context);
int lwip_streams_connect(struct lwip_streams *streams, struct net_address address,
                         uint64_t deadline, struct stream **connected);

// Sends what the turn has produced, and fires timers. Returns as a reactor hook does.
uint64_t lwip_streams_run(struct lwip_streams *streams, uint64_t now);
