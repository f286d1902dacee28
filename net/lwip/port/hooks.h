// Our functions that lwIP calls.
#pragma once

#include "base/common.h"

struct pbuf;
struct tcp_hdr;
struct tcp_pcb;

void *lwip_port_allocate(size_t size);
void *lwip_port_allocate_zeroed(size_t count, size_t size);
void lwip_port_free(void *memory);

// What this thread's stack holds from the functions above.
size_t lwip_port_allocated_bytes(void);

uint32_t lwip_port_secret(void);

// Sees each incoming segment before its connection or listener does. Returns false to drop it.
bool lwip_hook_admit_segment(struct tcp_pcb *pcb, const struct tcp_hdr *header,
                             const struct pbuf *data);

// Sees each outgoing segment. `pcb` may be NULL.
void lwip_hook_label_segment(const struct tcp_pcb *pcb, struct tcp_hdr *header);
