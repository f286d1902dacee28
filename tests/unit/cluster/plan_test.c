#include "cluster/plan/plan.h"

#include "tests/unit/cluster/shapes.h"

#define NODES 8

// All nodes are up, and all shards serve and have just found themselves whole.
struct scene {
    struct cluster_map *map;
    struct node_facts nodes[NODES];
    struct shard_facts shards[NODES];
    struct facts facts;
};

static void survey(struct scene *scene)
{
    for (uint32_t i = 0; i < NODES; i++) {
        scene->shards[i] = (struct shard_facts){
            .serving = true,
            .surveyed_epoch = scene->map->shards[i].epoch,
            .protection = {.map_version = scene->map->version, .failures_tolerated = 2},
        };
    }
}

// The journals keep to the first five nodes, so that the others matter through their data alone.
static void set_scene(struct scene *scene)
{
    *scene = (struct scene){.map = shape_map(4, 2, NODES, NODES, 1)};
    scene->facts = (struct facts){.nodes = scene->nodes, .shards = scene->shards};
    for (uint32_t i = 0; i < NODES; i++) {
        scene->map->nodes[i].up = true;
        scene->nodes[i].fresh = true;
        scene->map->shards[i].epoch = 1;
        for (uint32_t j = 0; j < 5; j++) {
            scene->map->shards[i].journal_set[j] = j * SHAPE_DRIVES + 1;
        }
    }
    survey(scene);
}

static void commit(struct scene *scene, struct cluster_map *after)
{
    plan_stamp_drives(scene->map, after);
    after->version++;
    map_free(scene->map);
    scene->map = after;
}

static void set_up(struct scene *scene, uint32_t node, bool up)
{
    struct cluster_map *after = map_copy(scene->map);
    after->nodes[node - 1].up = up;
    commit(scene, after);
}

static int32_t tolerated(const struct scene *scene)
{
    return plan_tolerance(scene->map, &scene->facts, true).domains;
}

TEST(a_survey_is_lowered_by_what_it_has_not_seen)
{
    struct scene scene;
    set_scene(&scene);
    scene.nodes[7].fresh = false;
    CHECK_EQ(tolerated(&scene), 1);
    set_up(&scene, 8, false);
    CHECK_EQ(tolerated(&scene), 1);
    survey(&scene);
    CHECK_EQ(tolerated(&scene), 2);

    set_up(&scene, 8, true);
    set_up(&scene, 8, false);
    CHECK_EQ(tolerated(&scene), 1);
    struct cluster_map *after = map_copy(scene.map);
    after->drives[6 * SHAPE_DRIVES - 1].node = 7;
    commit(&scene, after);
    CHECK_EQ(tolerated(&scene), 0);
    set_up(&scene, 7, false);
    CHECK(plan_tolerance(scene.map, &scene.facts, true).is_readable);
    set_up(&scene, 6, false);
    CHECK(!plan_tolerance(scene.map, &scene.facts, true).is_readable);
    map_free(scene.map);
}

static bool is_removed(struct scene *scene, uint32_t drive)
{
    plan_removals(scene->map, &scene->facts);
    return map_drive(scene->map, drive)->state == MAP_DRIVE_REMOVED;
}

TEST(a_drive_is_removed_only_on_the_word_of_every_current_owner_since_it_left)
{
    struct scene scene;
    set_scene(&scene);
    struct cluster_map *after = map_copy(scene.map);
    for (uint32_t i = 0; i < 2; i++) {
        after->drives[i].retiring = true;
        after->drives[i].state = MAP_DRIVE_DRAINING;
    }
    commit(&scene, after);
    CHECK(!is_removed(&scene, 2));

    survey(&scene);
    scene.shards[3].protection.leaving_drives[0] = 1 << 2;
    CHECK(!is_removed(&scene, 2));
    survey(&scene);
    scene.map->shards[3].epoch++;
    CHECK(!is_removed(&scene, 2));
    survey(&scene);
    CHECK(is_removed(&scene, 2));
    CHECK(!is_removed(&scene, 1)); // it is in the journal sets
    map_free(scene.map);
}
