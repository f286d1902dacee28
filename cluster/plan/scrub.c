// Rounds of scrubbing. The shards and nodes do the work; the map says which round it is.
#include <stdio.h>

#include "base/memory.h"
#include "cluster/plan/plan.h"
#include "cluster/status.h"

static bool is_running(const struct cluster_map *map)
{
    return map->scrub_round > 0 && map->scrub_finished_at == 0;
}

// Returns whether the reporter has finished the round.
static bool add_report(struct cluster_scrub *progress, const struct shard_scrub *report,
                       uint64_t round)
{
    if (report->round != round) {
        return false;
    }
    progress->total_bytes += report->total_bytes;
    progress->totals.checked_bytes += report->checked_bytes;
    progress->totals.repaired_blocks += report->repaired_blocks;
    progress->totals.lost_blocks += report->lost_blocks;
    return report->finished;
}

static void add_nodes(const struct cluster_map *map, const struct facts *facts,
                      struct cluster_scrub *progress)
{
    bool *has_drives = memory_zeroed(map->node_count, sizeof *has_drives);
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        has_drives[map_drive(map, id)->node - 1] |= !map_drive_is_leaving(map, id);
    }
    for (uint32_t i = 0; i < map->node_count; i++) {
        if (map->nodes[i].state == MAP_NODE_REMOVED) {
            continue;
        }
        if (add_report(progress, &facts->nodes[i].scrub, map->scrub_round) || !has_drives[i]) {
            progress->nodes_finished++;
        } else if (progress->waiting_for[0] == '\0' || !facts->nodes[i].fresh) {
            snprintf(progress->waiting_for, sizeof progress->waiting_for, "%s to %s",
                     map->nodes[i].name,
                     facts->nodes[i].fresh ? "check its drives' metadata" : "come up");
        }
    }
    free(has_drives);
}

// What is stuck is named before what merely takes its time.
void plan_scrub_progress(const struct cluster_map *map, const struct facts *facts,
                         struct cluster_scrub *progress)
{
    *progress = (struct cluster_scrub){.running = is_running(map)};
    if (!progress->running) {
        progress->totals = map->scrub_totals;
        progress->total_bytes = map->scrub_totals.checked_bytes;
        return;
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (add_report(progress, &facts->shards[i].scrub, map->scrub_round)) {
            progress->shards_finished++;
        } else if (progress->waiting_for[0] == '\0' || !facts->shards[i].serving) {
            snprintf(progress->waiting_for, sizeof progress->waiting_for, "shard %u to %s", i,
                     facts->shards[i].serving ? "check its data" : "serve");
        }
    }
    add_nodes(map, facts, progress);
}

void plan_start_scrub(struct cluster_map *map, const struct facts *facts, bool urgent)
{
    map->scrub_round++;
    map->scrub_is_urgent = urgent;
    map->scrub_started_at = facts->wall;
    map->scrub_finished_at = 0;
}

void plan_scrub(struct cluster_map *map, const struct facts *facts)
{
    if (is_running(map)) {
        struct cluster_scrub progress;
        plan_scrub_progress(map, facts, &progress);
        if (progress.waiting_for[0] == '\0') {
            map->scrub_is_urgent = false;
            map->scrub_finished_at = facts->wall;
            map->scrub_totals = progress.totals;
        }
    } else if (map->scrub_started_at == 0) {
        map->scrub_started_at = facts->wall;
    } else if (facts->wall >= map->scrub_started_at + facts->scrub_period ||
               facts->wall + facts->scrub_period <= map->scrub_started_at) {
        // The second case is a clock that was once far ahead.
        plan_start_scrub(map, facts, false);
    }
}
