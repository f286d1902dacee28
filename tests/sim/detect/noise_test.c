// Random bytes over the drives of two nodes, which have one drive each.
#include "base/memory.h"
#include "tests/sim/detect/scene.h"
#include "tests/support/test.h"

#define SEEDS 3
#define VICTIMS 2

enum target {
    TARGET_START = 1,       // the GPT, zone 0 and the first slots
    TARGET_FENCE_BLOCK = 2, // these are hit in all three zones
    TARGET_SLOT_BLOCK = 4,
    TARGET_ROOTS = 8,
    TARGET_ZONES = 16,    // all of them, and both ends of the GPT
    TARGET_ANYWHERE = 32, // a random range of up to a third of the drive
};

static void scribble(struct scene *scene, uint32_t drive, uint64_t offset, size_t size)
{
    uint64_t *noise = memory_allocate(size);
    for (size_t i = 0; i < size / sizeof *noise; i++) {
        noise[i] = random_next(sim_random(scene->sim));
    }
    sim_drive_poke(rack_drive(scene->rack, drive), offset, noise, size);
    free(noise);
}

static void damage(struct scene *scene, uint32_t drive, enum target targets)
{
    const struct rack_shape *shape = rack_shape(scene->rack);
    struct layout layout = layout_plan(shape->drive_bytes, shape->chunk_bytes);
    struct random *random = sim_random(scene->sim);
    if (targets & TARGET_START) {
        scribble(scene, drive, 0, 16 * MIB);
    }
    if (targets & TARGET_ANYWHERE) {
        size_t size = (1 + random_below(random, layout.drive_bytes / 3 / 8)) * 8;
        scribble(scene, drive, random_below(random, layout.drive_bytes - size), size);
    }
    if (targets & TARGET_ZONES) {
        scribble(scene, drive, 0, MIB);
        scribble(scene, drive, layout.drive_bytes - MIB, MIB);
    }
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        uint64_t fences = layout.zone_offsets[zone] + layout.fence_table.offset;
        uint64_t slots = layout.zone_offsets[zone] + layout.slot_table.offset;
        if (targets & TARGET_FENCE_BLOCK) {
            scribble(scene, drive, fences + BLOCK_BYTES, BLOCK_BYTES);
        }
        if (targets & TARGET_SLOT_BLOCK) {
            scribble(scene, drive, slots + BLOCK_BYTES, BLOCK_BYTES);
        }
        if (targets & TARGET_ROOTS) {
            scribble(scene, drive, fences, BLOCK_BYTES);
            scribble(scene, drive, slots, BLOCK_BYTES);
        }
        if (targets & TARGET_ZONES) {
            scribble(scene, drive, layout.zone_offsets[zone], layout.zone_bytes);
        }
    }
}

static bool is_whole(struct scene *scene, uint32_t node)
{
    struct drive_watch *watch = rack_node(scene->rack, node)->watch;
    return drive_watch_find(watch, node) != NULL && drive_watch_trouble(watch, node) == NULL;
}

// What was repaired must carry the data alone: the victims restart, and two other nodes go away.
static void check_repair(struct scene *scene)
{
    scene_scrub(scene);
    rack_wait_until_healthy(scene->rack);
    CHECK_EQ(scene_scrub(scene), 0);
    scene_stop(scene);
    for (uint32_t node = 1; node <= VICTIMS; node++) {
        sim_machine_cut_power(rack_machine(scene->rack, node));
        rack_start_node(scene->rack, node);
        CHECK(is_whole(scene, node));
    }
    rack_wait_until_healthy(scene->rack);
    sim_machine_crash(rack_machine(scene->rack, 3));
    sim_machine_crash(rack_machine(scene->rack, 4));
    for (uint32_t node = 1; node <= scene->node_count; node++) {
        for (uint32_t i = 0; i < SCENE_FILES; i++) {
            CHECK(rack_call(scene->rack, 1, 0, twin_check, &scene->clients[node].twins[i]));
        }
    }
    rack_start_all(scene->rack);
    scene_finish(scene);
}

static void while_running(struct sim *sim, void *targets)
{
    struct scene *scene = scene_create(sim, (struct rack_shape){0});
    for (uint32_t node = 1; node <= VICTIMS; node++) {
        damage(scene, node, *(enum target *)targets);
    }
    fiber_sleep(2 * SECOND);
    scene_check_stalls(scene, 500 * MILLISECOND, 0);
    check_repair(scene);
}

static void while_stopped(struct sim *sim, void *targets)
{
    struct scene *scene = scene_create(sim, (struct rack_shape){0});
    scene_stop(scene);
    for (uint32_t node = 1; node <= VICTIMS; node++) {
        sim_machine_crash(rack_machine(scene->rack, node));
        damage(scene, node, *(enum target *)targets);
    }
    fiber_sleep(random_below(sim_random(sim), 3 * SECOND));
    rack_start_all(scene->rack);
    scene_start(scene);
    WITHIN(8 * SECOND, is_whole(scene, 1) && is_whole(scene, 2))
    scene_check_stalls(scene, 4 * SECOND, 0);
    check_repair(scene);
}

TEST(a_scrub_restores_all_metadata_of_running_nodes_from_memory)
{
    sim_run_seeds(SEEDS, while_running, &(enum target){TARGET_ZONES});
}

TEST(noise_anywhere_on_running_nodes_is_repaired)
{
    sim_run_seeds(SEEDS, while_running, &(enum target){TARGET_START | TARGET_ANYWHERE});
}

TEST(noise_over_the_start_of_stopped_nodes_drives_is_repaired)
{
    sim_run_seeds(SEEDS, while_stopped, &(enum target){TARGET_START});
}

TEST(a_fence_block_lost_in_all_zones_is_restored)
{
    sim_run_seeds(SEEDS, while_stopped, &(enum target){TARGET_FENCE_BLOCK});
}

TEST(a_slot_block_lost_in_all_zones_is_restored)
{
    sim_run_seeds(SEEDS, while_stopped, &(enum target){TARGET_SLOT_BLOCK});
}

TEST(tables_lost_with_their_roots_are_restored)
{
    enum target targets = TARGET_ROOTS | TARGET_SLOT_BLOCK | TARGET_FENCE_BLOCK;
    sim_run_seeds(SEEDS, while_stopped, &targets);
}

struct old_fence {
    struct chunk_store *store;
    uint32_t epoch;
    int result;
};

static void fence_at_old_epoch(struct node_core *core, void *argument)
{
    struct old_fence *fence = argument;
    fence->result = chunk_store_fence(fence->store, 0, fence->epoch);
}

static void lost_fence(struct sim *sim, void *argument)
{
    struct scene *scene = scene_create(sim, (struct rack_shape){0});
    scene_stop(scene);
    // The node's stored map then has an epoch that is out of date.
    struct old_fence fence = {.epoch = scene_map(scene, 1)->shards[0].epoch};
    sim_machine_crash(rack_machine(scene->rack, 1));
    damage(scene, 1, TARGET_FENCE_BLOCK);
    WITHIN(3 * SECOND, scene_map(scene, 2)->shards[0].epoch > fence.epoch)
    sim_partition(&(struct sim_machine *){rack_machine(scene->rack, 1)}, 1);
    rack_start_node(scene->rack, 1);
    fiber_sleep(5 * SECOND);
    fence.store = drive_watch_find(rack_node(scene->rack, 1)->watch, 1);
    CHECK(rack_call(scene->rack, 1, 0, fence_at_old_epoch, &fence));
    CHECK_EQ(fence.result, -EIO);

    sim_heal(sim);
    WITHIN(5 * SECOND, is_whole(scene, 1))
    CHECK(rack_call(scene->rack, 1, 0, fence_at_old_epoch, &fence));
    CHECK_EQ(fence.result, -ESTALE);
    scene_finish(scene);
}

TEST(a_lost_fence_is_never_restored_from_an_old_map)
{
    sim_run_seeds(SEEDS, lost_fence, NULL);
}

// With three drives of a journal set in doubt, no takeover can prove where the journal ends.
static void beyond_proof(struct sim *sim, void *argument)
{
    struct scene *scene = scene_create(sim, (struct rack_shape){0});
    scene_stop(scene);
    struct map_shard shard = scene_map(scene, 1)->shards[0];
    for (uint32_t node = 1; node <= scene->node_count; node++) {
        sim_machine_crash(rack_machine(scene->rack, node));
    }
    for (uint32_t i = 0; i < 3; i++) {
        damage(scene, shard.journal_set[i], TARGET_SLOT_BLOCK);
    }
    rack_start_all(scene->rack);
    THROUGHOUT(20 * SECOND, !is_whole(scene, shard.journal_set[0]) &&
                                !is_whole(scene, shard.journal_set[1]) &&
                                !is_whole(scene, shard.journal_set[2]))
    CHECK_EQ(scene_status(scene, 1)->health, CLUSTER_UNAVAILABLE);
    CHECK_CONTAINS(scene->status.waiting_for, "journal drives");
}

TEST(lost_slots_are_not_forgotten_while_a_takeover_needs_them)
{
    sim_run_seeds(SEEDS, beyond_proof, NULL);
}
