#include "tests/sim/detect/scene.h"
#include "tests/support/test.h"

#define SEEDS 3

// The scenarios name nodes by their place after the leader, which has place 0.
struct stage {
    struct scene *scene;
    uint32_t nodes[SCENE_NODES_MAX];
};

static struct stage set_stage(struct sim *sim, struct rack_shape shape)
{
    struct stage stage = {.scene = scene_create(sim, shape)};
    uint32_t leader = scene_status(stage.scene, 1)->leader;
    CHECK(leader != 0);
    for (uint32_t place = 0; place < stage.scene->node_count; place++) {
        stage.nodes[place] = (leader - 1 + place) % stage.scene->node_count + 1;
    }
    return stage;
}

static struct sim_machine *machine(const struct stage *stage, uint32_t place)
{
    return rack_machine(stage->scene->rack, stage->nodes[place]);
}

static uint32_t bit(const struct stage *stage, uint32_t place)
{
    return 1U << stage->nodes[place];
}

static void cut(const struct stage *stage, uint32_t a, uint32_t b)
{
    sim_link_cut(machine(stage, a), machine(stage, b));
    sim_link_cut(machine(stage, b), machine(stage, a));
}

// The last place is never at fault.
static uint32_t witness(const struct stage *stage)
{
    return stage->nodes[stage->scene->node_count - 1];
}

static uint32_t down(const struct stage *stage)
{
    return scene_nodes_down(stage->scene, witness(stage));
}

static const char *waiting_for(const struct stage *stage)
{
    return scene_status(stage->scene, witness(stage))->waiting_for;
}

// The same nodes stay out for as long as the fault lasts, and come back soon after it.
static void check_outcome(const struct stage *stage, uint64_t stall, const char *words)
{
    uint32_t out = down(stage);
    THROUGHOUT(5 * SECOND, down(stage) == out)
    scene_check_stalls(stage->scene, stall, out);
    THROUGHOUT(3 * SECOND, down(stage) == out)
    scene_check_stalls(stage->scene, 500 * MILLISECOND, out);
    CHECK_CONTAINS(waiting_for(stage), words);
    CHECK_EQ(stage->scene->status.health, CLUSTER_DEGRADED);

    sim_heal(stage->scene->sim);
    WITHIN(3 * SECOND, down(stage) == 0)
    scene_finish(stage->scene);
}

static void partial_partition(struct sim *sim, void *is_one_way)
{
    struct stage stage = set_stage(sim, (struct rack_shape){.core_count = 2});
    sim_link_cut(machine(&stage, 1), machine(&stage, 2));
    if (is_one_way == NULL) {
        sim_link_cut(machine(&stage, 2), machine(&stage, 1));
    }
    WITHIN(5 * SECOND, down(&stage) == bit(&stage, 1) || down(&stage) == bit(&stage, 2))
    check_outcome(&stage, 6 * SECOND, "cannot reach each other");
}

TEST(one_end_of_a_cut_link_is_kept_out)
{
    sim_run_seeds(SEEDS, partial_partition, NULL);
}

TEST(one_end_of_a_one_way_link_is_kept_out)
{
    sim_run_seeds(SEEDS, partial_partition, &(bool){true});
}

static void star_of_cuts(struct sim *sim, void *argument)
{
    struct stage stage = set_stage(sim, (struct rack_shape){0});
    cut(&stage, 1, 2);
    cut(&stage, 1, 3);
    cut(&stage, 1, 4);
    WITHIN(5 * SECOND, down(&stage) == bit(&stage, 1))
    check_outcome(&stage, 6 * SECOND, "which is kept out");
}

TEST(the_node_that_all_broken_links_share_is_the_one_kept_out)
{
    sim_run_seeds(SEEDS, star_of_cuts, NULL);
}

static void cut_off_leader(struct sim *sim, void *argument)
{
    struct stage stage = set_stage(sim, (struct rack_shape){0});
    cut(&stage, 0, 1);
    cut(&stage, 0, 2);
    WITHIN(7 * SECOND, down(&stage) == bit(&stage, 0))
    CHECK(scene_status(stage.scene, witness(&stage))->leader != stage.nodes[0]);
    check_outcome(&stage, 8 * SECOND, "cannot reach each other");
}

TEST(a_leader_that_is_the_culprit_hands_over_and_is_kept_out)
{
    sim_run_seeds(SEEDS, cut_off_leader, NULL);
}

static void wrong_mtu(struct sim *sim, void *argument)
{
    uint32_t culprit = *(uint32_t *)argument;
    struct stage stage = set_stage(sim, (struct rack_shape){0});
    for (uint32_t place = 0; place < stage.scene->node_count; place++) {
        if (place != culprit) {
            sim_link_narrow(machine(&stage, place), machine(&stage, culprit));
            sim_link_narrow(machine(&stage, culprit), machine(&stage, place));
        }
    }
    WITHIN(7 * SECOND, down(&stage) == bit(&stage, culprit))
    check_outcome(&stage, 8 * SECOND, "check the MTU");
}

TEST(a_node_with_a_wrong_mtu_is_kept_out_and_named)
{
    sim_run_seeds(SEEDS, wrong_mtu, &(uint32_t){2});
}

TEST(a_leader_with_a_wrong_mtu_is_kept_out_and_named)
{
    sim_run_seeds(SEEDS, wrong_mtu, &(uint32_t){0});
}

static void idle_wrong_mtu(struct sim *sim, void *argument)
{
    struct stage stage = set_stage(sim, (struct rack_shape){0});
    scene_stop(stage.scene);
    fiber_sleep(15 * SECOND);
    sim_link_narrow(machine(&stage, 1), machine(&stage, 2));
    WITHIN(9 * SECOND, down(&stage) == bit(&stage, 1) || down(&stage) == bit(&stage, 2))
    fiber_sleep(SECOND);
    scene_start(stage.scene);
    check_outcome(&stage, 2 * SECOND, "check the MTU");
}

TEST(an_idle_cluster_finds_a_wrong_mtu_on_one_link)
{
    sim_run_seeds(SEEDS, idle_wrong_mtu, NULL);
}

static void too_many_cuts(struct sim *sim, void *argument)
{
    struct stage stage = set_stage(sim, (struct rack_shape){.node_count = 8});
    cut(&stage, 1, 2);
    cut(&stage, 3, 4);
    cut(&stage, 5, 6);
    THROUGHOUT(12 * SECOND, __builtin_popcount(down(&stage)) <= 2)
    CHECK_CONTAINS(waiting_for(&stage), "no node can be spared");
    sim_heal(sim);
    scene_finish(stage.scene);
}

TEST(no_more_nodes_are_kept_out_than_the_cluster_tolerates)
{
    sim_run_seeds(SEEDS, too_many_cuts, NULL);
}

// Returns how long the node then took to come back.
static uint64_t flap(const struct stage *stage)
{
    sim_partition(&(struct sim_machine *){machine(stage, 1)}, 1);
    WITHIN(2 * SECOND, down(stage) == bit(stage, 1))
    fiber_sleep(SECOND);
    sim_heal(stage->scene->sim);
    uint64_t healed_at = clock_now();
    WITHIN(40 * SECOND, down(stage) == 0)
    uint64_t absence = clock_now() - healed_at;
    fiber_sleep(SECOND);
    return absence;
}

static void flapping(struct sim *sim, void *argument)
{
    struct stage stage = set_stage(sim, (struct rack_shape){0});
    CHECK(flap(&stage) < 2 * SECOND);
    CHECK(flap(&stage) < 2 * SECOND);
    CHECK(flap(&stage) >= 2 * SECOND);
    CHECK(flap(&stage) >= 4 * SECOND);
    scene_check_stalls(stage.scene, 4 * SECOND, bit(&stage, 1));

    // While it goes on flapping it stays down, and nobody notices.
    sim_partition(&(struct sim_machine *){machine(&stage, 1)}, 1);
    fiber_sleep(5 * SECOND);
    scene_check_stalls(stage.scene, 4 * SECOND, bit(&stage, 1));
    for (int i = 0; i < 3; i++) {
        sim_partition(&(struct sim_machine *){machine(&stage, 1)}, 1);
        fiber_sleep(1500 * MILLISECOND);
        sim_heal(sim);
        THROUGHOUT(3 * SECOND, down(&stage) == bit(&stage, 1))
    }
    scene_check_stalls(stage.scene, 500 * MILLISECOND, bit(&stage, 1));
    CHECK_CONTAINS(waiting_for(&stage), "keeps dropping out");

    // With two more nodes gone, the cluster needs it.
    sim_machine_pause(machine(&stage, 2));
    sim_machine_pause(machine(&stage, 3));
    WITHIN(2500 * MILLISECOND, down(&stage) == (bit(&stage, 2) | bit(&stage, 3)))
    sim_machine_resume(machine(&stage, 2));
    sim_machine_resume(machine(&stage, 3));
    scene_finish(stage.scene);
}

TEST(a_flapping_node_is_held_down_ever_longer_unless_it_is_needed)
{
    sim_run_seeds(SEEDS, flapping, NULL);
}

struct revision {
    struct scene *scene;
    uint32_t node;
};

static void rewrite_files(struct node_core *core, void *argument)
{
    struct scene_client *client = argument;
    for (uint32_t i = 0; i < SCENE_FILES; i++) {
        CHECK_EQ(twin_write(core, &client->twins[i], 0, i % 2 == 0 ? 64 * KIB : 5000), 0);
    }
}

static void check_files(struct node_core *core, void *argument)
{
    struct scene_client *client = argument;
    for (uint32_t i = 0; i < SCENE_FILES; i++) {
        twin_check(core, &client->twins[i]);
    }
}

static void check_on_waking(void *argument)
{
    const struct revision *revision = argument;
    struct scene *scene = revision->scene;
    CHECK(rack_call(scene->rack, revision->node, 0, check_files, &scene->clients[0]));
}

// Its own client is in mid-write when it stops, and reads of files that have changed meanwhile are
// the first thing that it runs. It may wake cut off, so that nobody can tell it what has happened.
static void paused_node(struct sim *sim, void *argument)
{
    uint32_t place = *(uint32_t *)argument;
    struct stage stage = set_stage(sim, (struct rack_shape){0});
    struct scene *scene = stage.scene;
    struct scene_client *shared = &scene->clients[0];
    CHECK(rack_call(scene->rack, stage.nodes[place], 0, scene_create_files, shared));
    CHECK(rack_call(scene->rack, stage.nodes[place], 0, check_files, shared));
    while (scene->clients[stage.nodes[place]].turn_began_at == 0) {
        fiber_sleep(MILLISECOND / 10);
    }

    sim_machine_pause(machine(&stage, place));
    CHECK(rack_call(scene->rack, witness(&stage), 0, rewrite_files, shared));
    fiber_sleep(3 * SECOND);
    scene_check_stalls(scene, 4 * SECOND, bit(&stage, place));

    struct revision revision = {scene, stage.nodes[place]};
    struct fiber_group reader = {0};
    fiber_group_spawn(&reader, check_on_waking, &revision);
    if (random_below(sim_random(sim), 2) == 0) {
        sim_partition(&(struct sim_machine *){machine(&stage, place)}, 1);
    }
    sim_machine_resume(machine(&stage, place));
    fiber_sleep(SECOND);
    sim_heal(sim);
    fiber_group_wait(&reader);
    scene_finish(scene);
    CHECK(rack_call(scene->rack, witness(&stage), 0, check_files, shared));
}

TEST(a_paused_node_wakes_to_serve_nothing_stale_and_spoil_nothing)
{
    sim_run_seeds(2 * SEEDS, paused_node, &(uint32_t){1});
}

TEST(a_paused_leader_wakes_to_serve_nothing_stale_and_spoil_nothing)
{
    sim_run_seeds(2 * SEEDS, paused_node, &(uint32_t){0});
}
