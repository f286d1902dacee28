// Each node in service is home to shards in proportion to its cores. A node that is down keeps its
// share, since its shards come back with it.
#include "base/memory.h"
#include "cluster/plan/plan.h"

struct homes {
    struct cluster_map *map;
    const struct facts *facts;
    uint64_t *counts; // of node `id` at `id - 1`
};

// Whether node `a` with `extra_a` more shards has more for each core than `b` with `extra_b` more.
static bool is_heavier(const struct homes *homes, uint32_t a, uint32_t extra_a, uint32_t b,
                       uint32_t extra_b)
{
    return (homes->counts[a - 1] + extra_a) * map_node(homes->map, b)->core_count >
           (homes->counts[b - 1] + extra_b) * map_node(homes->map, a)->core_count;
}

static uint32_t find_taker(const struct homes *homes)
{
    uint32_t best = 0;
    for (uint32_t id = 1; id <= homes->map->node_count; id++) {
        if (map_node(homes->map, id)->state == MAP_NODE_IN_SERVICE &&
            homes->facts->nodes[id - 1].fresh && (best == 0 || is_heavier(homes, best, 1, id, 1))) {
            best = id;
        }
    }
    return best;
}

static uint32_t find_giver(const struct homes *homes, uint32_t taker)
{
    uint32_t best = 0;
    for (uint32_t id = 1; id <= homes->map->node_count; id++) {
        if (homes->counts[id - 1] > 0 && map_node(homes->map, id)->state != MAP_NODE_IN_SERVICE) {
            return id;
        }
        if (is_heavier(homes, id, 0, taker, 1) &&
            (best == 0 || is_heavier(homes, id, 0, best, 0))) {
            best = id;
        }
    }
    return best;
}

// One from the node's busiest core, or NULL if all its shards are moving already.
static struct map_shard *pick_shard(struct cluster_map *map, uint32_t home)
{
    uint32_t cores = map_node(map, home)->core_count;
    uint32_t *loads = memory_zeroed(cores, sizeof *loads);
    struct map_shard *best = NULL;
    uint32_t most = 0;
    for (struct map_shard *shard = map->shards; shard < map->shards + map->shard_count; shard++) {
        if (shard->home == home && !plan_is_moving(shard) && ++loads[shard->core % cores] >= most) {
            most = loads[shard->core % cores];
            best = shard;
        }
    }
    free(loads);
    return best;
}

void plan_homes(struct cluster_map *map, const struct facts *facts)
{
    struct homes homes = {map, facts, memory_zeroed(map->node_count, sizeof *homes.counts)};
    for (uint32_t i = 0; i < map->shard_count; i++) {
        homes.counts[map->shards[i].home - 1]++;
    }
    for (uint32_t moving = plan_count_moving(map); moving < plan_moves_max(map); moving++) {
        uint32_t taker = find_taker(&homes);
        uint32_t giver = taker != 0 ? find_giver(&homes, taker) : 0;
        struct map_shard *shard = giver != 0 ? pick_shard(map, giver) : NULL;
        if (shard == NULL) {
            break;
        }
        shard->home = taker;
        homes.counts[giver - 1]--;
        homes.counts[taker - 1]++;
    }
    free(homes.counts);
}
