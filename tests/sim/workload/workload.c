#include "tests/sim/workload/workload.h"

#include <inttypes.h>

#include "base/memory.h"
#include "fs/client/check.h"
#include "tests/sim/workload/arena.h"
#include "tests/sim/workload/client.h"
#include "tests/sim/workload/crowd.h"
#include "tests/sim/workload/faults.h"

#define ARENAS_MAX 5
#define FLOOD_CAPACITY_MAX (512 * MIB) // larger racks take too long to write through
#define FLOOD_PASSES 3
#define SPACE_PATIENCE (120 * SECOND)

struct tenants {
    struct arena *arenas[ARENAS_MAX];
    size_t arena_count;
    struct crowd *crowd; // may be NULL
    struct fiber_group busy;
};

static struct rack_shape pick_shape(struct run *run, struct rack_shape shape)
{
    static const uint32_t stripes[][2] = {{4, 2}, {4, 2}, {4, 2}, {4, 2}, {4, 2},
                                          {4, 2}, {3, 2}, {4, 3}, {8, 4}, {16, 2}};
    static const uint32_t core_counts[] = {1, 1, 1, 2, 4};
    static const uint64_t timeouts[] = {250 * MILLISECOND, 500 * MILLISECOND, SECOND};
    static const uint64_t memories[] = {32 * KIB, 64 * KIB, 256 * KIB, 16 * MIB};

    if (shape.data_pieces == 0) {
        const uint32_t *stripe = RUN_PICK(run, stripes);
        shape.data_pieces = stripe[0];
        shape.parity_pieces = stripe[1];
    }
    uint32_t fewest = max_u64(shape.data_pieces, shape.parity_pieces + 1) + shape.parity_pieces;
    if (shape.node_count == 0) {
        uint32_t domains = shape.domain_count != 0 ? shape.domain_count : fewest;
        shape.node_count = domains + (run_one_in(run, 2) ? run_any_scale(run, domains + 4) : 0);
    }
    if (shape.domain_count == 0 && shape.node_count > fewest && run_one_in(run, 2)) {
        shape.domain_count = run_between(run, fewest, shape.node_count);
    }
    shape.core_count = shape.core_count ? shape.core_count : RUN_PICK(run, core_counts);
    shape.drive_count = shape.drive_count ? shape.drive_count : run_between(run, 1, 2);
    shape.memory_bytes = shape.memory_bytes ? shape.memory_bytes : RUN_PICK(run, memories);
    shape.failure_timeout = shape.failure_timeout ? shape.failure_timeout : RUN_PICK(run, timeouts);
    return shape;
}

struct survey {
    struct fs_handle root;
    struct fs_space space;
};

static void take_survey(struct node_core *core, void *argument)
{
    struct survey *survey = argument;
    if (fs_root(core->client, "default", &survey->root) != 0) {
        sim_fail("the cluster has no file system \"default\"");
    }
    survey->space = fs_space(core->client);
}

static void move_in(struct run *run, struct tenants *tenants)
{
    struct survey survey = {0};
    rack_call(run->rack, 1, 0, take_survey, &survey);
    run->root = survey.root;
    bool floods = survey.space.total_bytes <= FLOOD_CAPACITY_MAX && run_one_in(run, 6);

    tenants->arena_count = run_between(run, 2, ARENAS_MAX);
    for (size_t i = 0; i < tenants->arena_count; i++) {
        uint64_t flood_bytes = floods && i == 0 ? FLOOD_PASSES * survey.space.total_bytes : 0;
        tenants->arenas[i] = arena_create(run, i, flood_bytes);
    }
    tenants->crowd = run_one_in(run, 2) ? crowd_create(run) : NULL;
}

static void set_to_work(struct tenants *tenants, fiber_function for_arena, fiber_function for_crowd)
{
    for (size_t i = 0; i < tenants->arena_count; i++) {
        fiber_group_spawn(&tenants->busy, for_arena, tenants->arenas[i]);
    }
    if (tenants->crowd != NULL) {
        fiber_group_spawn(&tenants->busy, for_crowd, tenants->crowd);
    }
}

static void audit(struct tenants *tenants, const char *when)
{
    log_info("=== everything must compare equal %s", when);
    set_to_work(tenants, arena_audit, crowd_audit);
    fiber_group_wait(&tenants->busy);
}

static void wait_for_space(struct run *run, uint64_t chunks_kept)
{
    uint64_t deadline = clock_now() + SPACE_PATIENCE;
    for (uint64_t pause = run->shape->failure_timeout / 4;; pause += pause / 2) {
        uint64_t chunks = max_u64(rack_count_chunks(run->rack, CHUNK_CLASS_DATA),
                                  rack_count_chunks(run->rack, CHUNK_CLASS_MOVER));
        if (chunks <= chunks_kept) {
            return;
        }
        if (clock_now() > deadline) {
            sim_fail("everything is deleted, but %" PRIu64 " chunks hold data, not %" PRIu64,
                     chunks, chunks_kept);
        }
        fiber_sleep(pause);
    }
}

// Each shard may keep one segment of a class open for later writes, until its epoch ends.
static void check_space(struct run *run)
{
    const struct rack_shape *shape = run->shape;
    uint64_t shards = (uint64_t)shape->node_count * shape->core_count;
    log_info("=== the space must come back");
    wait_for_space(run, shards * (shape->data_pieces + shape->parity_pieces));
    faults_cut_domains(run, shape->domain_count);
    rack_start_all(run->rack);
    rack_wait_until_healthy(run->rack);
    wait_for_space(run, 0);
}

static void run_fs_check(struct node_core *core, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct error error;

    if (fs_check_run(core->client, check, &error) != 0) {
        sim_fail("the check of the namespace failed: %s", error.message);
    }
    if (check->report.totals.listed > 0) {
        const struct check_fault *fault = &check->report.faults[0];
        sim_fail("the check of the namespace found %s in shard %u, inode %" PRIu64 ": %s",
                 check_kind_name(fault->kind), fault->shard, fault->file.inode, fault->text);
    }
    free(check);
}

static void check_namespace(struct run *run)
{
    log_info("=== the namespace must be sound");
    if (!rack_call(run->rack, 1, 0, run_fs_check, NULL)) {
        sim_fail("node 1 went down during the check of the namespace");
    }
}

static void check_at_end(struct run *run, struct tenants *tenants)
{
    run->shelter = 0;
    rack_wait_until_healthy(run->rack);
    check_namespace(run);
    if (run_one_in(run, 2)) {
        audit(tenants, "after healing");
    } else {
        faults_cut_domains(run, run->shape->domain_count);
        rack_start_all(run->rack);
        audit(tenants, "after a power cut");
    }
    faults_cut_domains(run, run->shape->parity_pieces);
    audit(tenants, "with m domains off");

    // Half of the runs delete while the drives that hold some of the chunks are away.
    if (run_one_in(run, 2)) {
        rack_start_all(run->rack);
    }
    log_info("=== deleting everything");
    set_to_work(tenants, arena_remove, crowd_remove);
    fiber_group_wait(&tenants->busy);
    rack_start_all(run->rack);
    rack_wait_until_healthy(run->rack);
    check_space(run);
    check_namespace(run);
}

void workload_run(struct sim *sim, void *argument)
{
    struct workload_options *options = argument;
    struct run run = {
        .sim = sim,
        .random = sim_random(sim),
        .options = options,
        .totals = &options->totals,
        .permits = UINT64_MAX,
    };
    options->totals = (struct workload_totals){0};
    struct rack_shape wanted = pick_shape(&run, options->shape);
    run.rack = rack_create(sim, &wanted);
    run.shape = rack_shape(run.rack);
    run.shelter = run_one_in(&run, 5) ? run_between(&run, 1, run.shape->node_count) : 0;
    log_info("=== %u+%u, %u nodes in %u domains, each with %u cores and %u drives of %" PRIu64
             " MiB; %" PRIu64 " KiB a core; time-out %" PRIu64 " ms; shelter %u",
             run.shape->data_pieces, run.shape->parity_pieces, run.shape->node_count,
             run.shape->domain_count, run.shape->core_count, run.shape->drive_count,
             run.shape->drive_bytes / MIB, run.shape->memory_bytes / KIB,
             run.shape->failure_timeout / MILLISECOND, run.shelter);

    struct tenants tenants = {0};
    move_in(&run, &tenants);
    run.permits = 0;
    set_to_work(&tenants, arena_work, crowd_work);
    faults_run(&run, options->episodes != 0 ? options->episodes : run_between(&run, 4, 12));

    run.is_ending = true;
    run.permits = UINT64_MAX;
    waitlist_wake_all(&run.permit_given);
    fiber_group_wait(&tenants.busy);
    check_at_end(&run, &tenants);
    options->totals.events = sim_counters(sim)->events;
    options->totals.simulated_time = sim_now(sim);
}
