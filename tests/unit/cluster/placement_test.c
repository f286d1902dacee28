#include "cluster/placement.h"

#include "tests/unit/cluster/shapes.h"

#define NODES 6
#define CORES 60

static void set_up(struct cluster_map *map, struct placement_node *nodes, uint32_t id, bool up)
{
    map->nodes[id - 1].up = up;
    nodes[id - 1] = (struct placement_node){.can_take = up, .vacated = !up, .released = up};
}

static struct cluster_map *running_map(struct placement_node *nodes)
{
    struct cluster_map *map = shape_map(4, 2, NODES, NODES, CORES);
    for (uint32_t id = 1; id <= NODES; id++) {
        set_up(map, nodes, id, true);
    }
    return map;
}

static uint32_t owned_by(const struct cluster_map *map, uint32_t node)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        count += map->shards[i].owner == node && !map->shards[i].releasing;
    }
    return count;
}

TEST(shards_stay_with_a_down_node_until_it_is_vacated)
{
    struct placement_node nodes[NODES];
    struct cluster_map *map = running_map(nodes);
    set_up(map, nodes, 1, false);
    nodes[0].vacated = false;
    placement_plan(map, nodes);
    CHECK_EQ(owned_by(map, 1), CORES);

    nodes[0].vacated = true;
    placement_plan(map, nodes);
    for (uint32_t id = 2; id <= NODES; id++) {
        CHECK_EQ(owned_by(map, id), CORES + CORES / 5);
    }
    CHECK_EQ(map->shards[0].epoch, 1);
    CHECK_EQ(map->shards[1].epoch, 0);
    map_free(map);
}

TEST(a_node_that_returns_gets_its_own_shards_and_its_share_of_the_guests)
{
    struct placement_node nodes[NODES];
    struct cluster_map *map = running_map(nodes);
    set_up(map, nodes, 1, false);
    set_up(map, nodes, 2, false);
    placement_plan(map, nodes);

    set_up(map, nodes, 1, true);
    placement_plan(map, nodes);
    CHECK(map->shards[0].releasing);
    CHECK_EQ(owned_by(map, 1), 0);
    for (int round = 0; round < 2; round++) {
        placement_plan(map, nodes);
    }
    CHECK_EQ(map->shards[0].owner, 1);
    for (uint32_t id = 1; id <= NODES; id++) {
        CHECK_EQ(owned_by(map, id), id == 2 ? 0 : CORES + CORES / 5);
    }
    map_free(map);
}

TEST(a_node_with_more_cores_takes_more_guests)
{
    struct placement_node nodes[NODES];
    struct cluster_map *map = running_map(nodes);
    map->nodes[2].core_count = 2 * CORES;
    set_up(map, nodes, 1, false);
    placement_plan(map, nodes);
    CHECK_EQ(owned_by(map, 3), 2 * CORES);
    map_free(map);
}
