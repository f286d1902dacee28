// What a layout holds and survives.
#pragma once

#include "config/config.h"

// About a thousandth of the smallest drive: a power of two, within the limits of a chunk.
uint64_t config_default_chunk_bytes(uint64_t smallest_drive_bytes);

// The pieces of a stripe need k+m failure domains, and the map's voters need 2m+1.
uint32_t config_domains_needed(struct config_stripe stripe);

// Fails with -EINVAL and the reason if `domain_count` is too few for the stripe.
int config_check_stripe(struct config_stripe stripe, uint32_t domain_count, size_t node_count,
                        struct error *error);

struct config_capacity {
    uint64_t raw_bytes;
    // After parity, and before the drives' reserves. A domain holds at most one piece of each
    // stripe, so part of a domain that is much larger than the others is stranded.
    uint64_t usable_bytes;
    uint64_t stranded_bytes;
};

// `domain_bytes` gives the size of each failure domain's drives together.
struct config_capacity config_capacity(struct config_stripe stripe, const uint64_t *domain_bytes,
                                       uint32_t domain_count);
