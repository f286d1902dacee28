#include "base/clock.h"
#include "base/memory.h"
#include "ec/ec_private.h"

#define ESTIMATE_LIFETIME (50 * MILLISECOND)

// A shard keeps about so many segments open, and so many as plain copies: its journal and small
// runs. At their longest, the journals take this share of the drives besides.
#define OPEN_SEGMENTS 2
#define COPIED_SEGMENTS 5
#define JOURNALS_SHARE 32

// The cluster's reports are about this old on average.
#define ANSWER_LIFETIME (500 * MILLISECOND)

struct fresh_usage {
    uint64_t expires;
    uint32_t free;
};

void ec_note_free_slots(struct ec *ec, uint32_t drive, uint32_t free_slots)
{
    while (ec->usage_count < drive) {
        ec->usages = memory_grow(ec->usages, ec->usage_count, sizeof *ec->usages);
        ec->usages[ec->usage_count++].expires = 0;
    }
    ec->usages[drive - 1] = (struct fresh_usage){clock_now() + ANSWER_LIFETIME, free_slots};
}

struct chunk_usage ec_drive_usage(const struct ec *ec, uint32_t drive)
{
    struct chunk_usage usage = cluster_view_usage(ec->view, drive);

    if (drive <= ec->usage_count && clock_now() < ec->usages[drive - 1].expires) {
        usage.free = (uint32_t)min_u64(ec->usages[drive - 1].free, usage.total);
    }
    return usage;
}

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

// The k of a segment on the domains that have any chunks.
static uint32_t achievable_data_pieces(const struct cluster_map *map, const uint64_t *chunks)
{
    uint32_t domains = 0;

    for (uint32_t i = 0; i < map->domain_count; i++) {
        domains += chunks[i] > 0;
    }
    return (uint32_t)min_u64(map->data_pieces, domains - min_u64(domains, map->parity_pieces));
}

// What journals, small runs and open segments take, however little is stored.
static uint64_t overhead_bytes(const struct cluster_map *map, uint64_t total_bytes, uint32_t k)
{
    uint64_t width = max_u64(k + map->parity_pieces, 1);
    uint64_t chunks = OPEN_SEGMENTS * width + COPIED_SEGMENTS * (1 + (uint64_t)map->parity_pieces);
    uint64_t fixed = map->shard_count * chunks * map->chunk_blocks * BLOCK_BYTES * k / width;

    return min_u64(fixed + total_bytes / JOURNALS_SHARE, total_bytes / 2);
}

static struct ec_space estimate(const struct ec *ec)
{
    const struct cluster_map *map = cluster_view_map(ec->view);
    uint64_t *total = memory_zeroed(3 * (size_t)map->domain_count, sizeof *total);
    uint64_t *spare = total + map->domain_count;
    uint64_t *writable = spare + map->domain_count;

    for (uint32_t drive = 1; drive <= map->drive_count; drive++) {
        struct chunk_usage usage = ec_drive_usage(ec, drive);
        uint32_t domain = map_drive_domain(map, drive);

        if (!map_drive_is_leaving(map, drive)) {
            total[domain] += usage.total - min_u64(usage.total, usage.data_reserve);
        }
        if (ec_drive_takes_writes(ec, drive)) {
            spare[domain] += usage.free - min_u64(usage.free, usage.data_reserve);
            writable[domain]++;
        }
    }
    struct ec_space space = {.data_pieces = achievable_data_pieces(map, writable)};
    uint32_t k = achievable_data_pieces(map, total);

    space.total_bytes = count_bytes(map, total, k);
    space.total_bytes -= overhead_bytes(map, space.total_bytes, k);
    space.free_bytes = min_u64(count_bytes(map, spare, space.data_pieces), space.total_bytes);
    free(total);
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
