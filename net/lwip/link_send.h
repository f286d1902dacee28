// The sending half of the link driver. Frames wait for the end of the turn, and then go out as
// quiet requests. One that the kernel refuses is lost, as on any link.
#pragma once

#include <lwip/pbuf.h>

#include "base/list.h"
#include "net/lwip/host.h"

// Set the first two fields, and zero the rest.
struct lwip_sender {
    struct lwip_core_sockets sockets;
    bool speaks_for_host; // every core hears ARP requests, and one answers
    struct list waiting;
    struct payload held_for_waiting;
    struct payload held_for_submitted;
};

// Copies all but the large PBUF_ROM parts. A TCP segment's checksum field must hold the size into
// which to cut it.
void lwip_sender_queue(struct lwip_sender *sender, const struct pbuf *chain);

// As in net/lwip/link.h.
void lwip_sender_flush(struct lwip_sender *sender);
void lwip_sender_release(struct lwip_sender *sender, struct slice slice);
