#include "net/lwip/inbox.h"

#include <string.h>

// Runs of tiny segments are packed together, or their overhead would dwarf the receive window.
#define TINY_BYTES 128
#define PACK_BYTES 1024

static void append(struct lwip_inbox *inbox, struct pbuf *part, size_t room_bytes)
{
    if (inbox->first == NULL) {
        inbox->first = part;
    } else {
        inbox->last->next = part;
    }
    inbox->last = part;
    inbox->room_bytes = room_bytes;
}

static void add_part(struct lwip_inbox *inbox, struct pbuf *part)
{
    if (part->len > inbox->room_bytes) {
        if (part->len > TINY_BYTES || inbox->first == NULL || inbox->last->len > TINY_BYTES) {
            append(inbox, part, 0);
            return;
        }
        struct pbuf *pack = pbuf_alloc(PBUF_RAW, PACK_BYTES, PBUF_RAM);
        pack->len = 0;
        append(inbox, pack, PACK_BYTES);
    }
    if (part->len > 0) {
        memcpy((uint8_t *)inbox->last->payload + inbox->last->len, part->payload, part->len);
        inbox->last->len += part->len;
        inbox->room_bytes -= part->len;
    }
    pbuf_free(part);
}

void lwip_inbox_add(struct lwip_inbox *inbox, struct pbuf *chain)
{
    while (chain != NULL) {
        struct pbuf *part = chain;
        chain = part->next;
        part->next = NULL;
        add_part(inbox, part);
    }
}

size_t lwip_inbox_read(struct lwip_inbox *inbox, void *into, size_t capacity)
{
    size_t total = 0;
    while (inbox->first != NULL && total < capacity) {
        struct pbuf *part = inbox->first;
        size_t size = min_u64(part->len, capacity - total);
        if (into != NULL) {
            memcpy((uint8_t *)into + total, part->payload, size);
        }
        total += size;
        part->payload = (uint8_t *)part->payload + size;
        part->len -= size;
        if (part->len == 0) {
            inbox->first = part->next;
            part->next = NULL;
            pbuf_free(part);
        }
    }
    if (inbox->first == NULL) {
        *inbox = (struct lwip_inbox){0};
    }
    return total;
}
