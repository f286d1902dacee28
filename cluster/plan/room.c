// Whether the drives that are to stay can hold the cluster.
#include "base/memory.h"
#include "cluster/plan/plan.h"

struct room {
    uint32_t domains;         // with a drive that is to stay
    uint32_t working_domains; // with one that is not lost either
    uint64_t chunks;          // that those drives can take of the data there is
};

// A segment has one piece in each of k+m domains, so no domain takes more than that share.
static struct room measure(const struct cluster_map *map, const struct facts *facts,
                           uint32_t known_drives, uint64_t used_chunks)
{
    bool *stays = memory_zeroed(map->domain_count, sizeof *stays);
    uint64_t *chunks = memory_zeroed(map->domain_count, sizeof *chunks);
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        const struct map_drive *drive = map_drive(map, id);
        uint32_t reserve = id <= known_drives ? facts->usage[id - 1].data_reserve : 0;
        stays[map_drive_domain(map, id)] |= !drive->retiring;
        if (!map_drive_is_leaving(map, id)) {
            chunks[map_drive_domain(map, id)] +=
                drive->chunk_count - min_u64(drive->chunk_count - 1, reserve);
        }
    }
    struct room room = {0};
    uint64_t share = divide_up(used_chunks, map->data_pieces + map->parity_pieces);
    for (uint32_t i = 0; i < map->domain_count; i++) {
        room.domains += stays[i];
        room.working_domains += chunks[i] > 0;
        room.chunks += min_u64(chunks[i], share);
    }
    free(stays);
    free(chunks);
    return room;
}

// What a lost drive held is counted where it has been rebuilt, or else not at all.
static uint64_t count_used_chunks(const struct cluster_map *map, const struct facts *facts)
{
    uint64_t used = 0;
    for (uint32_t i = 0; i < map->drive_count; i++) {
        enum map_drive_state state = map->drives[i].state;
        if (state == MAP_DRIVE_IN_SERVICE || state == MAP_DRIVE_DRAINING) {
            used += facts->usage[i].total - facts->usage[i].free;
        }
    }
    return used;
}

// A cluster that is short already may still make changes that leave it no shorter.
int plan_check_room(const struct cluster_map *before, const struct cluster_map *after,
                    const struct facts *facts, struct error *error)
{
    uint32_t k = after->data_pieces;
    uint32_t m = after->parity_pieces;
    uint32_t needed = max_u64(k + m, 2 * m + 1);
    uint64_t used = count_used_chunks(before, facts);
    struct room had = measure(before, facts, before->drive_count, used);
    struct room has = measure(after, facts, before->drive_count, used);

    if ((has.domains < needed && has.domains < had.domains) ||
        (has.working_domains < needed && has.working_domains < had.working_domains)) {
        return error_set(error, -ENOSPC,
                         "stripe %u+%u and its voters need %u failure domains, but only %u would "
                         "work: add a node first, or replace instead of removing",
                         k, m, needed, has.working_domains);
    }
    if (has.chunks < used && has.chunks < had.chunks) {
        uint64_t chunk_bytes = (uint64_t)after->chunk_blocks * BLOCK_BYTES;
        return error_set(error, -ENOSPC,
                         "the drives hold %llu MiB, but the rest would have room for only %llu MiB "
                         "of it: add drives or delete files first",
                         (unsigned long long)(used * chunk_bytes / MIB),
                         (unsigned long long)(has.chunks * chunk_bytes / MIB));
    }
    return 0;
}
