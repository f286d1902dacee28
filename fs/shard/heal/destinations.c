#include "fs/shard/heal/destinations.h"

#include "base/memory.h"
#include "ec/protection.h"

#define FILL_SCALE 10000

// A move must close a gap of this much, and of this many chunks, or drives would trade for ever.
#define GAP_MIN (FILL_SCALE / 20)
#define GAP_CHUNKS_MIN 24

static uint64_t fill_of(const struct ec *ec, uint32_t drive)
{
    struct chunk_usage usage = cluster_view_usage(ec_view(ec), drive);
    return (uint64_t)(usage.total - usage.free) * FILL_SCALE / max_u64(usage.total, 1);
}

static bool is_clearly_fuller(const struct ec *ec, uint32_t drive, uint32_t other)
{
    uint64_t chunks = min_u64(cluster_view_usage(ec_view(ec), drive).total,
                              cluster_view_usage(ec_view(ec), other).total);
    uint64_t gap = max_u64(GAP_MIN, GAP_CHUNKS_MIN * FILL_SCALE / max_u64(chunks, 1));

    return fill_of(ec, drive) > fill_of(ec, other) + gap;
}

static void measure_unevenness(struct destinations *destinations, uint32_t emptiest)
{
    const struct cluster_view *view = ec_view(destinations->ec);
    uint32_t drive_count = cluster_view_map(view)->drive_count;
    uint64_t total = 0;
    uint64_t used = 0;

    for (uint32_t drive = 1; drive <= drive_count; drive++) {
        if (ec_drive_takes_writes(destinations->ec, drive)) {
            struct chunk_usage usage = cluster_view_usage(view, drive);
            total += usage.total;
            used += usage.total - usage.free;
            destinations->is_uneven |= is_clearly_fuller(destinations->ec, drive, emptiest);
        }
    }
    for (uint32_t drive = 1; drive <= drive_count && total > 0; drive++) {
        if (ec_drive_takes_writes(destinations->ec, drive)) {
            struct chunk_usage usage = cluster_view_usage(view, drive);
            uint64_t fair = used * usage.total / total;
            destinations->excess_chunks += max_u64(usage.total - usage.free, fair) - fair;
        }
    }
}

void destinations_find(struct destinations *destinations, struct ec *ec)
{
    const struct cluster_map *map = cluster_view_map(ec_view(ec));
    uint32_t emptiest = 0;

    *destinations = (struct destinations){
        .ec = ec,
        .domain_count = map->domain_count,
        .drives = memory_zeroed(map->domain_count, sizeof(uint32_t)),
    };
    for (uint32_t drive = 1; drive <= map->drive_count; drive++) {
        struct chunk_usage usage = cluster_view_usage(ec_view(ec), drive);
        uint32_t *best = &destinations->drives[map_drive_domain(map, drive)];

        if (!ec_drive_takes_writes(ec, drive) || usage.free <= usage.data_reserve) {
            continue;
        }
        if (*best == 0 || fill_of(ec, drive) < fill_of(ec, *best)) {
            *best = drive;
        }
        if (emptiest == 0 || fill_of(ec, drive) < fill_of(ec, emptiest)) {
            emptiest = drive;
        }
    }
    if (emptiest != 0) {
        measure_unevenness(destinations, emptiest);
    }
}

void destinations_destroy(struct destinations *destinations)
{
    free(destinations->drives);
}

uint32_t destinations_count(const struct destinations *destinations, const struct segment *segment,
                            uint32_t moving)
{
    const struct cluster_map *map = cluster_view_map(ec_view(destinations->ec));
    uint32_t wanted = (uint32_t)__builtin_popcount(moving);
    uint32_t count = 0;

    for (uint32_t domain = 0; domain < destinations->domain_count && count < wanted; domain++) {
        count += destinations->drives[domain] != 0 &&
                 !protection_uses_domain(map, segment, moving, domain);
    }
    return count;
}

// Returns whichever of the two is emptier. Either may be 0.
static uint32_t emptier(const struct ec *ec, uint32_t drive, uint32_t other)
{
    return drive != 0 && (other == 0 || fill_of(ec, drive) <= fill_of(ec, other)) ? drive : other;
}

bool destinations_find_relief(const struct destinations *destinations,
                              const struct segment *segment, uint32_t *piece, uint32_t *drive)
{
    const struct ec *ec = destinations->ec;
    const struct cluster_map *map = cluster_view_map(ec_view(ec));
    uint32_t elsewhere = 0;
    uint64_t fullest = 0;

    if (!destinations->is_uneven || !segment_is_trusted(ec, segment)) {
        return false;
    }
    for (uint32_t domain = 0; domain < destinations->domain_count; domain++) {
        if (!protection_uses_domain(map, segment, 0, domain)) {
            elsewhere = emptier(ec, destinations->drives[domain], elsewhere);
        }
    }
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        uint32_t from = segment->pieces[i].drive;
        uint32_t domain = map_drive_domain(map, from);
        uint32_t beside = domain < destinations->domain_count ? destinations->drives[domain] : 0;
        uint32_t to = emptier(ec, beside, elsewhere);

        if (to != 0 && fill_of(ec, from) > fullest && is_clearly_fuller(ec, from, to)) {
            fullest = fill_of(ec, from);
            *piece = i;
            *drive = to;
        }
    }
    return fullest > 0;
}
