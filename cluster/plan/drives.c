// The life of a drive.
//
//   IN_SERVICE <-- the operator --> DRAINING ---- nothing refers to it ----> REMOVED
//          \                        /                                          ^
//           failed, damaged, or away for too long; back when it is sound       |
//                     \    /                                                   |
//                      LOST ---- the operator, and nothing refers to it -------+
#include "base/memory.h"
#include "cluster/plan/plan.h"

uint64_t plan_time_away(uint64_t *since, const struct facts *facts)
{
    // A time in the future comes from another leader's clock, or from one that has been set back.
    if (*since == 0 || *since > facts->wall) {
        *since = facts->wall;
    }
    return facts->wall - *since;
}

uint32_t plan_working_domains(const struct cluster_map *map)
{
    bool *works = memory_zeroed(map->domain_count, sizeof *works);
    uint32_t count = 0;
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        if (map_drive_is_up(map, id) && !map_drive_is_leaving(map, id)) {
            count += !works[map_drive_domain(map, id)];
            works[map_drive_domain(map, id)] = true;
        }
    }
    free(works);
    return count;
}

static const struct heartbeat_drive *find_report(const struct facts *facts, uint32_t node,
                                                 uint32_t drive)
{
    const struct heartbeat *heartbeat = facts->nodes[node - 1].heartbeat;
    for (uint32_t i = 0; heartbeat != NULL && i < heartbeat->drive_count; i++) {
        if (heartbeat->drives[i].id == drive) {
            return &heartbeat->drives[i];
        }
    }
    return NULL;
}

// A drive that two nodes report stays where it is, so a copy of it cannot displace it.
static bool has_left(const struct cluster_map *map, const struct facts *facts, uint32_t id)
{
    uint32_t node = map_drive(map, id)->node;
    if (facts->nodes[node - 1].heartbeat == NULL) {
        return !map_node(map, node)->up;
    }
    const struct heartbeat_drive *report = find_report(facts, node, id);
    return report == NULL || report->failed;
}

static void follow_moved_drives(struct cluster_map *map, const struct facts *facts)
{
    for (uint32_t node = 1; node <= map->node_count; node++) {
        const struct heartbeat *heartbeat = facts->nodes[node - 1].heartbeat;
        for (uint32_t i = 0; heartbeat != NULL && i < heartbeat->drive_count; i++) {
            uint32_t id = heartbeat->drives[i].id;
            const struct map_drive *drive = map_drive(map, id);
            if (drive != NULL && drive->node != node && drive->state != MAP_DRIVE_REMOVED &&
                !heartbeat->drives[i].failed && has_left(map, facts, id)) {
                map->drives[id - 1].node = node;
            }
        }
    }
}

static void heed_report(struct map_drive *drive, const struct heartbeat_drive *report)
{
    drive->present = report != NULL && !report->failed;
    drive->slow = drive->present && report->slow;
    if (report == NULL) {
        return;
    }
    drive->away_at = 0;
    if (report->failed || report->usage.damaged) {
        drive->state = MAP_DRIVE_LOST;
    } else {
        drive->state = drive->retiring ? MAP_DRIVE_DRAINING : MAP_DRIVE_IN_SERVICE;
    }
}

// A segment that can lose no more has k pieces left, so any further domain is a spare for it.
static bool cannot_wait(const struct cluster_map *map, const struct facts *facts)
{
    return !facts->reign_is_young && plan_tolerance(map, facts, false).domains <= 0 &&
           plan_working_domains(map) > map->data_pieces;
}

static void give_up_on_absent_drives(struct cluster_map *map, const struct facts *facts)
{
    uint64_t grace = facts->grace_period;
    if (cannot_wait(map, facts)) {
        grace = min_u64(grace, facts->survey_period);
    }
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        struct map_drive *drive = &map->drives[id - 1];
        bool is_awaited =
            drive->state == MAP_DRIVE_IN_SERVICE || drive->state == MAP_DRIVE_DRAINING;
        if (is_awaited && !map_drive_is_up(map, id) &&
            plan_time_away(&drive->away_at, facts) >= grace) {
            drive->state = MAP_DRIVE_LOST;
        }
    }
}

void plan_drives(struct cluster_map *map, const struct facts *facts)
{
    follow_moved_drives(map, facts);
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        struct map_drive *drive = &map->drives[id - 1];
        if (drive->state != MAP_DRIVE_REMOVED && facts->nodes[drive->node - 1].heartbeat != NULL) {
            drive->retiring |= map_node(map, drive->node)->state == MAP_NODE_DRAINING;
            heed_report(drive, find_report(facts, drive->node, id));
        }
    }
    give_up_on_absent_drives(map, facts);
}

// Only the current owner knows all that the shard refers to.
static bool may_refer_to(const struct cluster_map *map, const struct facts *facts, uint32_t index,
                         uint32_t id)
{
    const struct map_shard *shard = &map->shards[index];
    const struct shard_facts *known = &facts->shards[index];
    return !known->serving || known->surveyed_epoch != shard->epoch ||
           known->protection.map_version < map_drive(map, id)->leaving_version ||
           (known->protection.leaving_drives[id % 256 / 64] >> id % 64 & 1) != 0 ||
           map_shard_journals_on(shard, id);
}

static bool drive_can_go(const struct cluster_map *map, const struct facts *facts, uint32_t id)
{
    const struct map_drive *drive = map_drive(map, id);
    if (!drive->retiring || drive->state == MAP_DRIVE_REMOVED) {
        return false;
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (may_refer_to(map, facts, i, id)) {
            return false;
        }
    }
    return true;
}

static bool node_can_go(const struct cluster_map *map, uint32_t id)
{
    const struct map_node *node = map_node(map, id);
    bool is_free = node->state == MAP_NODE_DRAINING && node->seat == 0;
    for (uint32_t i = 0; is_free && i < map->drive_count; i++) {
        is_free = map->drives[i].node != id || map->drives[i].state == MAP_DRIVE_REMOVED;
    }
    for (uint32_t i = 0; is_free && i < map->shard_count; i++) {
        is_free = map->shards[i].owner != id && map->shards[i].home != id;
    }
    return is_free;
}

void plan_removals(struct cluster_map *map, const struct facts *facts)
{
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        if (drive_can_go(map, facts, id)) {
            map->drives[id - 1].state = MAP_DRIVE_REMOVED;
            map->drives[id - 1].present = false;
        }
    }
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (node_can_go(map, id)) {
            map->nodes[id - 1].state = MAP_NODE_REMOVED;
            map->nodes[id - 1].up = false;
        }
    }
}

void plan_stamp_drives(const struct cluster_map *before, struct cluster_map *after)
{
    uint64_t version = before->version + 1;
    for (uint32_t id = 1; id <= before->drive_count; id++) {
        struct map_drive *drive = &after->drives[id - 1];
        if ((map_drive_is_up(before, id) && !map_drive_is_up(after, id)) ||
            (map_drive_is_sound(before, id) && !map_drive_is_sound(after, id))) {
            drive->down_version = version;
        }
        if (!map_drive_is_leaving(before, id) && map_drive_is_leaving(after, id)) {
            drive->leaving_version = version;
        }
        if (map_drive_domain(before, id) != map_drive_domain(after, id)) {
            drive->moved_version = version;
        }
    }
}
