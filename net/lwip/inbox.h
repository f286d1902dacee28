// Bytes that a connection has received, and that have not been read. Zeroed, it is empty.
#pragma once

#include <lwip/pbuf.h>

struct lwip_inbox {
    struct pbuf *first; // linked by `next`, with no regard for `tot_len`
    struct pbuf *last;
    size_t room_bytes; // after the last one's bytes
};

// Takes over the chain.
void lwip_inbox_add(struct lwip_inbox *inbox, struct pbuf *chain);

// Returns the number of bytes read. With a NULL `into` they are discarded.
size_t lwip_inbox_read(struct lwip_inbox *inbox, void *into, size_t capacity);
