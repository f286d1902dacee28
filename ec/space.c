#include "base/clock.h"
#include "base/memory.h"
#include "ec/ec_private.h"

#define ESTIMATE_LIFETIME (50 * MILLISECOND)

// How many segments of `width` chunks fit, when each needs that many different domains.
static uint64_t count_segments(const uint64_t *chunks, uint32_t domain_count, uint32_t width)
{
    uint64_t low = 0;
    uint64_t high = 0;

    for (uint32_t i = 0; i < domain_count; i++) {
        high += chunks[i];
    }
    while (low < high) {
        uint64_t segments = low + divide_up(high - low, 2);
        uint64_t usable = 0;
        for (uint32_t i = 0; i < domain_count; i++) {
            usable += min_u64(chunks[i], segments);
        }
        if (usable >= segments * width) {
            low = segments;
        } else {
            high = segments - 1;
        }
    }
    return low;
}

static uint64_t count_bytes(const struct cluster_map *map, const uint64_t *chunks, uint32_t k)
{
    uint64_t segments = count_segments(chunks, map->domain_count, k + map->parity_pieces);
    return segments * k * map->chunk_blocks * BLOCK_BYTES;
}

static struct ec_space estimate(const struct ec *ec)
{
    const struct cluster_map *map = cluster_view_map(ec->view);
    uint64_t *total = memory_zeroed(map->domain_count, sizeof *total);
    uint64_t *spare = memory_zeroed(map->domain_count, sizeof *spare);
    bool *is_up = memory_zeroed(map->domain_count, sizeof *is_up);
    uint32_t domains_up = 0;

    for (uint32_t drive = 1; drive <= map->drive_count; drive++) {
        uint32_t domain = map_node(map, map_drive(map, drive)->node)->domain;
        struct chunk_usage usage = cluster_view_usage(ec->view, drive);

        total[domain] += usage.total - min_u64(usage.total, usage.data_reserve);
        if (map_drive_is_up(map, drive)) {
            spare[domain] += usage.free - min_u64(usage.free, usage.data_reserve);
            domains_up += !is_up[domain];
            is_up[domain] = true;
        }
    }
    struct ec_space space = {.total_bytes = count_bytes(map, total, map->data_pieces)};
    if (domains_up > map->parity_pieces) {
        space.data_pieces = (uint32_t)min_u64(map->data_pieces, domains_up - map->parity_pieces);
        space.free_bytes = min_u64(count_bytes(map, spare, space.data_pieces), space.total_bytes);
    }
    free(total);
    free(spare);
    free(is_up);
    return space;
}

struct ec_space ec_space(struct ec *ec)
{
    uint64_t now = clock_now();
    if (now >= ec->space_expires) {
        ec->space = estimate(ec);
        ec->space_expires = now + ESTIMATE_LIFETIME;
    }
    return ec->space;
}
