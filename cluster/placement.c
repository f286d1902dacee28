#include "cluster/placement.h"

#include "base/memory.h"

struct core_load {
    uint32_t shards;
    uint32_t at_home;
};

struct load {
    uint64_t shards;
    uint64_t cores;
    struct core_load *by_core;
};

struct plan {
    struct cluster_map *map;
    const struct placement_node *nodes;
    struct load *loads;
};

static bool is_free(const struct plan *plan, const struct map_shard *shard)
{
    if (shard->owner == 0) {
        return true;
    }
    const struct placement_node *owner = &plan->nodes[shard->owner - 1];
    return owner->vacated || (shard->releasing && owner->released);
}

// The node that one more shard would leave with the fewest for each core, or 0.
static uint32_t lightest_node(const struct plan *plan)
{
    uint32_t best = 0;
    for (uint32_t id = 1; id <= plan->map->node_count; id++) {
        const struct load *load = &plan->loads[id - 1];
        const struct load *least = &plan->loads[best == 0 ? 0 : best - 1];
        if (plan->nodes[id - 1].can_take &&
            (best == 0 || (load->shards + 1) * least->cores < (least->shards + 1) * load->cores)) {
            best = id;
        }
    }
    return best;
}

static void count_shard(struct plan *plan, const struct map_shard *shard)
{
    struct load *load = &plan->loads[shard->owner - 1];
    struct core_load *core = &load->by_core[shard->core % load->cores];
    load->shards++;
    core->shards++;
    core->at_home += shard->owner == shard->home;
}

// Guests will leave, so a shard that comes home first of all avoids the others that are at home.
static bool is_busier(struct core_load core, struct core_load other, bool coming_home)
{
    if (coming_home && core.at_home != other.at_home) {
        return core.at_home > other.at_home;
    }
    return core.shards > other.shards;
}

// Ties go to the last core, since core 0 also runs the cluster's own work.
static void assign(struct plan *plan, struct map_shard *shard, uint32_t node)
{
    const struct load *load = &plan->loads[node - 1];
    shard->owner = node;
    shard->core = 0;
    for (uint32_t i = 1; i < load->cores; i++) {
        if (!is_busier(load->by_core[i], load->by_core[shard->core], node == shard->home)) {
            shard->core = i;
        }
    }
    shard->epoch++;
    shard->releasing = false;
    count_shard(plan, shard);
}

// Shards that can go home do so first, so that the others fill the gaps.
static void assign_free_shards(struct plan *plan)
{
    struct cluster_map *map = plan->map;
    for (struct map_shard *shard = map->shards; shard < map->shards + map->shard_count; shard++) {
        if (is_free(plan, shard) && plan->nodes[shard->home - 1].can_take) {
            assign(plan, shard, shard->home);
        }
    }
    for (struct map_shard *shard = map->shards; shard < map->shards + map->shard_count; shard++) {
        uint32_t node = is_free(plan, shard) ? lightest_node(plan) : 0;
        if (node != 0) {
            assign(plan, shard, node);
        }
    }
}

// Returns whether every shard has an owner that is up and keeps it.
static bool recall_guests(struct plan *plan)
{
    struct cluster_map *map = plan->map;
    bool settled = true;
    bool has_taker = lightest_node(plan) != 0;
    for (struct map_shard *shard = map->shards; shard < map->shards + map->shard_count; shard++) {
        bool owned = shard->owner != 0 && map->nodes[shard->owner - 1].up;
        bool must_leave =
            owned && has_taker && map->nodes[shard->owner - 1].state != MAP_NODE_IN_SERVICE;
        if (owned && shard->owner != shard->home &&
            (must_leave || plan->nodes[shard->home - 1].can_take)) {
            shard->releasing = true;
        }
        settled &= owned && !shard->releasing;
    }
    return settled;
}

// Evens out the shards whose home is still away. Each move lessens the imbalance, so moves end.
static void spread_guests(struct plan *plan)
{
    struct cluster_map *map = plan->map;
    uint32_t target = lightest_node(plan);
    for (uint32_t i = 0; i < map->shard_count && target != 0; i++) {
        struct map_shard *shard = &map->shards[i];
        struct load *from = &plan->loads[shard->owner - 1];
        struct load *to = &plan->loads[target - 1];
        if (shard->owner != shard->home &&
            from->shards * to->cores > (to->shards + 1) * from->cores) {
            shard->releasing = true;
            from->shards--;
            to->shards++;
            target = lightest_node(plan);
        }
    }
}

void placement_plan(struct cluster_map *map, const struct placement_node *nodes)
{
    struct plan plan = {map, nodes, memory_zeroed(map->node_count, sizeof *plan.loads)};
    for (uint32_t i = 0; i < map->node_count; i++) {
        plan.loads[i].cores = map->nodes[i].core_count;
        plan.loads[i].by_core = memory_zeroed(map->nodes[i].core_count, sizeof(struct core_load));
    }
    for (struct map_shard *shard = map->shards; shard < map->shards + map->shard_count; shard++) {
        if (!is_free(&plan, shard)) {
            count_shard(&plan, shard);
        }
    }

    assign_free_shards(&plan);
    if (recall_guests(&plan)) {
        spread_guests(&plan);
    }

    for (uint32_t i = 0; i < map->node_count; i++) {
        free(plan.loads[i].by_core);
    }
    free(plan.loads);
}
