// How many failures the data can still bear.
//
// A shard's survey is true of the map that it began with. Since then, each domain in which a drive
// has gone down may have cost the shard one more, and so may each drive that has changed its
// domain. A shard that has not reported counts as it did when the cluster was made: whole, at
// version 0.
#include "base/memory.h"
#include "cluster/plan/plan.h"

// Versions of the map at which something happened that a survey may not have seen.
struct events {
    uint64_t *versions;
    uint32_t count;
};

struct setbacks {
    const struct cluster_map *map;
    const struct facts *facts;
    bool doubts_the_silent;
    struct events unsound; // the latest for each domain that has a drive down or lost now
    struct events down;    // the same, without drives that are lost but can be read
    struct events moved;   // for each drive
};

static uint32_t count_after(const struct events *events, uint64_t version)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < events->count; i++) {
        count += events->versions[i] > version;
    }
    return count;
}

static void drop_zeros(struct events *events, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++) {
        if (events->versions[i] != 0) {
            events->versions[events->count++] = events->versions[i];
        }
    }
}

// The map has yet to show that it is down.
static bool is_in_doubt(const struct setbacks *setbacks, uint32_t id)
{
    return setbacks->doubts_the_silent && map_drive_is_up(setbacks->map, id) &&
           !setbacks->facts->nodes[map_drive(setbacks->map, id)->node - 1].fresh;
}

static void list_setbacks(struct setbacks *setbacks)
{
    const struct cluster_map *map = setbacks->map;
    uint64_t *unsound = memory_zeroed(map->domain_count, sizeof *unsound);
    uint64_t *down = memory_zeroed(map->domain_count, sizeof *down);
    uint64_t *moved = memory_zeroed(map->drive_count, sizeof *moved);
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        const struct map_drive *drive = map_drive(map, id);
        if (drive->state == MAP_DRIVE_REMOVED) {
            continue;
        }
        uint32_t domain = map_drive_domain(map, id);
        bool in_doubt = is_in_doubt(setbacks, id);
        uint64_t version = in_doubt ? UINT64_MAX : drive->down_version;
        if (in_doubt || !map_drive_is_sound(map, id)) {
            unsound[domain] = max_u64(unsound[domain], version);
        }
        if (in_doubt || !map_drive_is_up(map, id)) {
            down[domain] = max_u64(down[domain], version);
        }
        moved[id - 1] = drive->moved_version;
    }
    setbacks->unsound.versions = unsound;
    setbacks->down.versions = down;
    setbacks->moved.versions = moved;
    drop_zeros(&setbacks->unsound, map->domain_count);
    drop_zeros(&setbacks->down, map->domain_count);
    drop_zeros(&setbacks->moved, map->drive_count);
}

// A takeover needs all but m of the set's 2m+1 places, and two drives in one domain fail as one.
static int32_t spare_in_set(const struct setbacks *setbacks, const uint32_t *set, uint32_t size)
{
    const struct cluster_map *map = setbacks->map;
    uint32_t domains[MAP_JOURNAL_SET_MAX];
    uint32_t count = 0;
    for (uint32_t i = 0; i < size; i++) {
        bool counts = map_drive_is_sound(map, set[i]) && !is_in_doubt(setbacks, set[i]);
        for (uint32_t j = 0; j < count; j++) {
            counts &= domains[j] != map_drive_domain(map, set[i]);
        }
        if (counts) {
            domains[count++] = map_drive_domain(map, set[i]);
        }
    }
    return (int32_t)count - (int32_t)(size - map->parity_pieces);
}

static void lower_to(struct tolerance *tolerance, int64_t domains, uint32_t shard)
{
    if (domains < tolerance->domains) {
        tolerance->domains = (int32_t)domains;
        tolerance->worst_shard = shard;
    }
}

static void weigh_shard(const struct setbacks *setbacks, uint32_t index,
                        struct tolerance *tolerance)
{
    const struct map_shard *shard = &setbacks->map->shards[index];
    const struct shard_facts *known = &setbacks->facts->shards[index];
    bool is_surveyed = known->surveyed_epoch != 0;
    uint64_t version = is_surveyed ? known->protection.map_version : 0;
    int64_t then =
        is_surveyed ? known->protection.failures_tolerated : (int64_t)setbacks->map->parity_pieces;

    tolerance->is_known &= is_surveyed || !shard->impaired;
    tolerance->is_readable &= then >= count_after(&setbacks->down, version);
    lower_to(tolerance,
             then - count_after(&setbacks->unsound, version) -
                 count_after(&setbacks->moved, version),
             index);
    lower_to(tolerance, spare_in_set(setbacks, shard->journal_set, shard->journal_set_size), index);
    if (shard->next_journal_set_size > 0) {
        lower_to(tolerance,
                 spare_in_set(setbacks, shard->next_journal_set, shard->next_journal_set_size),
                 index);
    }
}

struct tolerance plan_tolerance(const struct cluster_map *map, const struct facts *facts,
                                bool doubts_the_silent)
{
    struct setbacks setbacks = {.map = map, .facts = facts, .doubts_the_silent = doubts_the_silent};
    list_setbacks(&setbacks);
    struct tolerance tolerance = {
        .domains = (int32_t)map->parity_pieces,
        .is_readable = true,
        .is_known = true,
    };
    for (uint32_t i = 0; i < map->shard_count; i++) {
        weigh_shard(&setbacks, i, &tolerance);
    }
    free(setbacks.unsound.versions);
    free(setbacks.down.versions);
    free(setbacks.moved.versions);
    return tolerance;
}

void plan_impairments(struct cluster_map *map, const struct facts *facts)
{
    for (uint32_t i = 0; i < map->shard_count; i++) {
        const struct shard_facts *known = &facts->shards[i];
        if (known->surveyed_epoch != 0) {
            map->shards[i].impaired =
                known->protection.failures_tolerated < (int32_t)map->parity_pieces;
        }
    }
}
