#include "config/capacity.h"

uint64_t config_default_chunk_bytes(uint64_t smallest_drive_bytes)
{
    uint64_t bytes = CONFIG_CHUNK_MIN;
    while (bytes < CONFIG_CHUNK_MAX && 2 * bytes <= smallest_drive_bytes / 1000) {
        bytes *= 2;
    }
    return bytes;
}

uint32_t config_domains_needed(struct config_stripe stripe)
{
    return (uint32_t)max_u64(stripe.data_pieces + stripe.parity_pieces,
                             2 * stripe.parity_pieces + 1);
}

int config_check_stripe(struct config_stripe stripe, uint32_t domain_count, size_t node_count,
                        struct error *error)
{
    uint32_t needed = config_domains_needed(stripe);
    if (domain_count >= needed) {
        return 0;
    }
    const char *reason = needed > stripe.data_pieces + stripe.parity_pieces
                             ? " to keep a majority when the most that it survives are down"
                             : "";
    if (domain_count == node_count) {
        return error_set(error, -EINVAL,
                         "stripe %u+%u needs %u failure domains%s, but %zu %s listed",
                         stripe.data_pieces, stripe.parity_pieces, needed, reason, node_count,
                         node_count == 1 ? "node is" : "nodes are");
    }
    return error_set(
        error, -EINVAL, "stripe %u+%u needs %u failure domains%s, but the %zu nodes are in %u",
        stripe.data_pieces, stripe.parity_pieces, needed, reason, node_count, domain_count);
}

// The bytes that the domains can give if none gives more than `limit`.
static uint64_t bytes_up_to(uint64_t limit, const uint64_t *domain_bytes, uint32_t domain_count)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < domain_count; i++) {
        total += min_u64(domain_bytes[i], limit);
    }
    return total;
}

struct config_capacity config_capacity(struct config_stripe stripe, const uint64_t *domain_bytes,
                                       uint32_t domain_count)
{
    uint64_t width = stripe.data_pieces + stripe.parity_pieces;
    uint64_t raw = bytes_up_to(UINT64_MAX, domain_bytes, domain_count);

    // Stripes of total length L fit exactly if the domains, each cut to L, hold `width` times L.
    uint64_t fits = 0;
    uint64_t too_long = raw / width + 1;
    while (too_long - fits > 1) {
        uint64_t length = fits + (too_long - fits) / 2;
        if (bytes_up_to(length, domain_bytes, domain_count) >= width * length) {
            fits = length;
        } else {
            too_long = length;
        }
    }
    return (struct config_capacity){
        .raw_bytes = raw,
        .usable_bytes = fits * stripe.data_pieces,
        .stranded_bytes = (raw / width - fits) * width,
    };
}
