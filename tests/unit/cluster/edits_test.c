#include "base/memory.h"
#include "cluster/plan/plan.h"
#include "tests/unit/cluster/shapes.h"

// Judges a change to a cluster whose drives are all `used_percent` full.
static int judge(const struct cluster_map *map, struct cluster_change change, uint32_t used_percent,
                 struct error *error)
{
    struct chunk_usage *usage = memory_zeroed(map->drive_count, sizeof *usage);
    for (uint32_t i = 0; i < map->drive_count; i++) {
        usage[i].total = map->drives[i].chunk_count;
        usage[i].free = usage[i].total * (100 - used_percent) / 100;
    }
    struct facts facts = {.usage = usage};
    struct cluster_map *after = map_copy(map);
    int status = plan_edit(after, &facts, &change, 1, error);
    if (status == 0) {
        status = plan_check_room(map, after, &facts, error);
    }
    map_free(after);
    free(usage);
    return status;
}

TEST(a_removal_is_refused_if_the_rest_cannot_hold_the_data)
{
    struct error error;
    struct cluster_map *map = shape_map(4, 2, 8, 8, 1);
    struct cluster_change node = {.type = CLUSTER_REMOVE_NODE, .node = 8};
    CHECK_EQ(judge(map, node, 85, &error), 0);
    CHECK_EQ(judge(map, node, 90, &error), -ENOSPC);
    CHECK_CONTAINS(error.message, "add drives or delete files first");
    map_free(map);

    // With no spare domain, the drive's own node must take all that it holds.
    map = shape_map(4, 2, 6, 6, 1);
    uint32_t drives = map->drive_count / 6;
    uint32_t limit = 100 * (drives - 1) / drives;
    struct cluster_change drive = {.type = CLUSTER_REMOVE_DRIVE, .drive = 1};
    CHECK_EQ(judge(map, drive, limit - 2, &error), 0);
    CHECK_EQ(judge(map, drive, limit + 2, &error), -ENOSPC);
    map_free(map);
}

TEST(a_senseless_change_is_refused_with_its_cause)
{
    struct cluster_map *map = shape_map(4, 2, 7, 7, 1);
    struct formation_drive fresh[] = {{{0xee}, 10}, {{0xee}, 10}};
    struct formation_drive taken = {.chunk_count = 10};
    memcpy(taken.uuid, map->drives[0].uuid, sizeof taken.uuid);
    struct net_address free_address = {99, 99};
    for (uint32_t i = 1; map->drives[i].node == 1; i++) {
        map->drives[i].retiring = true;
    }
    const struct {
        struct cluster_change change;
        const char *cause;
    } cases[] = {
        {{CLUSTER_REMOVE_NODE, .node = 8}, "has no node 8"},
        {{CLUSTER_REMOVE_DRIVE, .drive = 0}, "has no drive 0"},
        {{CLUSTER_REMOVE_DRIVE, .drive = 1}, "is the last of node"},
        {{CLUSTER_SET_DOMAIN, .node = 1, .domain = 7}, "no failure domain 7"},
        {{CLUSTER_SET_ADDRESS, .node = 1}, "needs an address"},
        {{CLUSTER_ADD_DRIVES, .node = 2}, "no drive was given"},
        {{CLUSTER_ADD_DRIVES, .node = 2, .drives = &taken, .drive_count = 1}, "that of drive 1"},
        {{CLUSTER_ADD_DRIVES, .node = 2, .drives = fresh, .drive_count = 2}, "that of drive"},
        {{CLUSTER_ADD_NODE, .name = ""}, "needs a name"},
        {{CLUSTER_ADD_NODE, .name = "new"}, "has 0 cores"},
        {{CLUSTER_ADD_NODE, .name = map->nodes[2].name, .address = free_address, .core_count = 1},
         "already a node named"},
        {{CLUSTER_ADD_NODE, .name = "new", .address = map->nodes[2].address, .core_count = 1},
         "already has that address"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        CHECK(judge(map, cases[i].change, 0, &error) < 0);
        CHECK_CONTAINS(error.message, cases[i].cause);
    }
    map_free(map);
}
