#include "tests/sim/detect/scene.h"
#include "tests/support/test.h"

#define SEEDS 3

static const struct rack_shape three_drives = {.core_count = 2, .drive_count = 3};

struct victim {
    struct scene *scene;
    uint32_t node;
    uint32_t drive;
    uint32_t witness; // another node
};

// The leader's first drive, since that node has the most to lose.
static struct victim choose_victim(struct sim *sim, struct rack_shape shape)
{
    struct victim victim = {.scene = scene_create(sim, shape)};
    victim.node = scene_status(victim.scene, 1)->leader;
    CHECK(victim.node != 0);
    victim.drive = (victim.node - 1) * rack_shape(victim.scene->rack)->drive_count + 1;
    victim.witness = victim.node % victim.scene->node_count + 1;
    return victim;
}

static void afflict(const struct victim *victim, struct sim_drive_faults faults)
{
    sim_drive_set_faults(rack_drive(victim->scene->rack, victim->drive), faults);
}

static const struct map_drive *mapped(const struct victim *victim)
{
    return map_drive(scene_map(victim->scene, victim->witness), victim->drive);
}

static struct drive_watch *watch_of(const struct victim *victim)
{
    return rack_node(victim->scene->rack, victim->node)->watch;
}

static uint32_t count_slow_drives(struct scene *scene)
{
    const struct cluster_map *map = scene_map(scene, 1);
    uint32_t count = 0;
    for (uint32_t i = 0; i < map->drive_count; i++) {
        count += map->drives[i].slow;
    }
    return count;
}

struct failure {
    uint32_t drive_count;
    struct sim_drive_faults faults;
    uint64_t found_within;
    uint64_t longest_stall;
    const char *words;
};

static void drive_fails(struct sim *sim, void *argument)
{
    const struct failure *failure = argument;
    struct victim victim = choose_victim(
        sim, (struct rack_shape){.core_count = 2, .drive_count = failure->drive_count});
    afflict(&victim, failure->faults);
    WITHIN(failure->found_within, !mapped(&victim)->present)
    CHECK_CONTAINS(drive_watch_trouble(watch_of(&victim), victim.drive), failure->words);
    THROUGHOUT(4 * SECOND, !mapped(&victim)->present)
    scene_check_stalls(victim.scene, failure->longest_stall, 0);

    // Nothing waits for the drive any more, and its node serves on.
    THROUGHOUT(4 * SECOND, scene_nodes_down(victim.scene, victim.witness) == 0)
    scene_check_stalls(victim.scene, 500 * MILLISECOND, 0);
    CHECK_EQ(scene_status(victim.scene, victim.node)->health, CLUSTER_DEGRADED);

    afflict(&victim, (struct sim_drive_faults){0});
    WITHIN(4 * SECOND, mapped(&victim)->present)
    scene_finish(victim.scene);
}

TEST(a_drive_that_vanishes_is_taken_out_and_returns)
{
    struct failure failure = {3, {.vanished = true}, 1500 * MILLISECOND, SECOND, "has vanished"};
    sim_run_seeds(SEEDS, drive_fails, &failure);
}

TEST(a_drive_that_keeps_failing_is_taken_out_and_returns)
{
    struct sim_drive_faults faults = {.read_error_permille = 400, .write_error_permille = 400};
    sim_run_seeds(SEEDS, drive_fails, &(struct failure){3, faults, 3 * SECOND, SECOND, "failed"});
}

TEST(a_drive_that_hangs_is_taken_out_and_returns)
{
    struct failure failure = {3, {.hung = true}, 5 * SECOND, 4 * SECOND, "unanswered"};
    sim_run_seeds(SEEDS, drive_fails, &failure);
}

TEST(a_leader_whose_only_drive_hangs_does_not_hold_up_the_cluster)
{
    struct failure failure = {1, {.hung = true}, 6 * SECOND, 5 * SECOND, "unanswered"};
    sim_run_seeds(SEEDS, drive_fails, &failure);
}

TEST(a_leader_whose_only_drive_vanishes_does_not_hold_up_the_cluster)
{
    struct failure failure = {1, {.vanished = true}, 3 * SECOND, 2 * SECOND, "has vanished"};
    sim_run_seeds(SEEDS, drive_fails, &failure);
}

static void bad_blocks(struct sim *sim, void *argument)
{
    struct victim victim = choose_victim(sim, (struct rack_shape){0});
    struct sim_drive *drive = rack_drive(victim.scene->rack, victim.drive);
    for (uint64_t end = clock_now() + 10 * SECOND; clock_now() < end;) {
        // The first slots are the ones in use.
        sim_drive_spoil(drive, 4 * MIB + random_below(sim_random(sim), 32) * MIB +
                                   random_below(sim_random(sim), 64) * BLOCK_BYTES);
        fiber_sleep(20 * MILLISECOND);
        CHECK(mapped(&victim)->present);
    }
    scene_check_stalls(victim.scene, 500 * MILLISECOND, 0);
    CHECK(scene_scrub(victim.scene) > 0);
    CHECK(drive_watch_trouble(watch_of(&victim), victim.drive) == NULL);
    scene_finish(victim.scene);
}

TEST(bad_blocks_do_not_fail_a_drive)
{
    sim_run_seeds(SEEDS, bad_blocks, NULL);
}

static void slow_drive(struct sim *sim, void *argument)
{
    uint32_t drive_count = *(uint32_t *)argument;
    struct victim victim = choose_victim(sim, (struct rack_shape){.drive_count = drive_count});
    uint64_t latency = (drive_count > 1 ? 40 : 160) * MILLISECOND;
    afflict(&victim, (struct sim_drive_faults){.extra_latency = latency});
    WITHIN(6 * SECOND, mapped(&victim)->slow)
    THROUGHOUT(10 * SECOND, mapped(&victim)->slow && count_slow_drives(victim.scene) == 1)
    CHECK(mapped(&victim)->present);
    scene_check_stalls(victim.scene, 4 * SECOND, 0);

    afflict(&victim, (struct sim_drive_faults){0});
    THROUGHOUT(4 * SECOND, mapped(&victim)->slow)
    WITHIN(5 * SECOND, !mapped(&victim)->slow)
    scene_finish(victim.scene);
}

TEST(a_drive_far_slower_than_its_peers_is_reported_and_cleared)
{
    sim_run_seeds(SEEDS, slow_drive, &(uint32_t){3});
}

TEST(a_lone_drive_that_is_very_slow_is_reported_and_cleared)
{
    sim_run_seeds(SEEDS, slow_drive, &(uint32_t){1});
}

static void all_slow(struct sim *sim, void *argument)
{
    struct scene *scene = scene_create(sim, three_drives);
    sim_conditions(sim)->drive = (struct sim_delay){.typical = 30 * MILLISECOND};
    THROUGHOUT(15 * SECOND, count_slow_drives(scene) == 0)
    scene_finish(scene);
}

TEST(drives_that_all_slow_down_alike_are_not_reported)
{
    sim_run_seeds(SEEDS, all_slow, NULL);
}

static void long_pause(struct sim *sim, void *argument)
{
    struct victim victim = choose_victim(sim, three_drives);
    struct sim_machine *machine = rack_machine(victim.scene->rack, victim.node);
    afflict(&victim, (struct sim_drive_faults){.hung = true});
    fiber_sleep(1200 * MILLISECOND);
    sim_machine_pause(machine);
    afflict(&victim, (struct sim_drive_faults){0});
    fiber_sleep(10 * SECOND);
    sim_machine_resume(machine);
    THROUGHOUT(5 * SECOND, drive_watch_trouble(watch_of(&victim), victim.drive) == NULL)
    scene_finish(victim.scene);
}

TEST(a_pause_of_the_node_is_not_taken_for_a_hung_drive)
{
    sim_run_seeds(SEEDS, long_pause, NULL);
}

static void flapping_drive(struct sim *sim, void *argument)
{
    struct victim victim = choose_victim(sim, three_drives);
    for (uint64_t hold = 2 * SECOND; hold <= 8 * SECOND; hold *= 2) {
        afflict(&victim, (struct sim_drive_faults){.vanished = true});
        WITHIN(2 * SECOND, !mapped(&victim)->present)
        afflict(&victim, (struct sim_drive_faults){0});
        THROUGHOUT(hold - SECOND, !mapped(&victim)->present)
        WITHIN(2 * SECOND, mapped(&victim)->present)
    }
    scene_check_stalls(victim.scene, SECOND, 0);
    scene_finish(victim.scene);
}

TEST(a_flapping_drive_is_held_out_ever_longer)
{
    sim_run_seeds(SEEDS, flapping_drive, NULL);
}

static void absent_at_start(struct sim *sim, void *argument)
{
    struct victim victim = choose_victim(sim, three_drives);
    scene_stop(victim.scene);
    sim_machine_crash(rack_machine(victim.scene->rack, victim.node));
    afflict(&victim, (struct sim_drive_faults){.vanished = true});
    rack_start_node(victim.scene->rack, victim.node);
    WITHIN(3 * SECOND, !mapped(&victim)->present)
    scene_start(victim.scene);
    fiber_sleep(2 * SECOND);
    afflict(&victim, (struct sim_drive_faults){0});
    WITHIN(2 * SECOND, mapped(&victim)->present)
    scene_finish(victim.scene);
}

TEST(a_drive_that_was_unreadable_at_the_start_joins_later)
{
    sim_run_seeds(SEEDS, absent_at_start, NULL);
}

// ---- A write that lands late

#define SPARE_SHARD 1000

struct call {
    struct sim_machine *machine;
    struct chunk_store *store;
    struct chunk_address address;
    fiber_function function;
    int result;
    uint64_t ended_at;
};

static void create_chunk(void *argument)
{
    struct call *call = argument;
    call->result = chunk_store_create(call->store, call->address.name, CHUNK_CLASS_DATA, 1,
                                      &call->address.slot);
}

static void write_chunk(void *argument)
{
    struct call *call = argument;
    struct payload zeros = {0};
    payload_append_zeros(&zeros, BLOCK_BYTES);
    call->result = chunk_store_write(call->store, call->address, 1, 0, &zeros);
    payload_release(&zeros);
}

static void free_chunk(void *argument)
{
    struct call *call = argument;
    call->result = chunk_store_free(call->store, call->address, 2);
}

static void raise_fence(void *argument)
{
    struct call *call = argument;
    call->result = chunk_store_fence(call->store, SPARE_SHARD, 2);
}

static void make_call(void *argument)
{
    struct call *call = argument;
    CHECK(sim_call(call->machine, 1, call->function, call));
    call->ended_at = clock_now();
}

static void begin_call(struct call *call, const struct call *model, fiber_function function)
{
    *call = *model;
    call->function = function;
    fiber_spawn(make_call, call);
    fiber_sleep(100 * MILLISECOND);
}

// One write takes 20 s on a drive that is otherwise quick, and so would pass any test.
static void late_write(struct sim *sim, void *argument)
{
    struct victim victim = choose_victim(sim, three_drives);
    struct call model = {
        .machine = rack_machine(victim.scene->rack, victim.node),
        .store = drive_watch_find(watch_of(&victim), victim.drive),
        .address.name = {.segment = 1, .shard = SPARE_SHARD},
    };
    CHECK(sim_call(model.machine, 0, create_chunk, &model));
    CHECK_EQ(model.result, 0);
    scene_stop(victim.scene);
    fiber_sleep(10 * SECOND);

    struct call write;
    struct call fence;
    struct call freeing;
    struct call refused;
    sim_drive_delay_next_write(rack_drive(victim.scene->rack, victim.drive), 20 * SECOND);
    begin_call(&write, &model, write_chunk);
    begin_call(&fence, &model, raise_fence);
    begin_call(&freeing, &model, free_chunk);
    WITHIN(5 * SECOND, !mapped(&victim)->present)

    model.address.name.shard++;
    begin_call(&refused, &model, create_chunk);
    CHECK(refused.ended_at != 0);
    CHECK_EQ(refused.result, -ENODEV);
    while (write.ended_at == 0) {
        CHECK(drive_watch_find(watch_of(&victim), victim.drive) == NULL);
        fiber_sleep(20 * MILLISECOND);
    }
    WITHIN(SECOND, fence.ended_at != 0 && freeing.ended_at != 0)
    CHECK_EQ(write.result, 0);
    CHECK(fence.ended_at + 20 * MILLISECOND >= write.ended_at);
    CHECK(freeing.ended_at + 20 * MILLISECOND >= write.ended_at);
    scene_finish(victim.scene);
}

TEST(no_fence_answers_and_no_slot_is_freed_before_a_hung_write_has_landed)
{
    sim_run_seeds(SEEDS, late_write, NULL);
}
