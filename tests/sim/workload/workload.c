#include "tests/sim/workload/workload.h"

#include <inttypes.h>

#include "tests/sim/workload/faults.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/oracle.h"
#include "tests/sim/workload/tenants.h"

#define SPACE_PATIENCE (120 * SECOND)
#define LARGE_RACK_NODES 40

// Most runs are short and small, since many of those find more than a few large ones.
#define LONG_RUN_ODDS 100
#define LARGE_RACK_ODDS 100

static void pick_stripe(struct run *run, struct rack_shape *shape, bool is_large)
{
    static const uint32_t stripes[][2] = {{4, 2}, {3, 2}, {4, 3}, {8, 4}, {16, 2}};
    static const uint32_t usual_weights[] = {39, 3, 2, 4, 2};
    static const uint32_t large_weights[] = {1, 0, 0, 1, 2};
    size_t choice =
        run_pick_weighted(run, is_large ? large_weights : usual_weights, ARRAY_LENGTH(stripes));
    shape->data_pieces = stripes[choice][0];
    shape->parity_pieces = stripes[choice][1];
}

static struct rack_shape pick_shape(struct run *run, struct rack_shape shape)
{
    static const uint32_t core_counts[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 4};
    static const uint64_t timeouts[] = {250 * MILLISECOND, 500 * MILLISECOND, SECOND};
    static const uint64_t memories[] = {32 * KIB, 64 * KIB, 256 * KIB, 16 * MIB};
    static const uint64_t graces[] = {1, 2, 4, 10}; // in time-outs

    bool is_large =
        shape.node_count == 0 && shape.domain_count == 0 && run_one_in(run, LARGE_RACK_ODDS);
    if (shape.data_pieces == 0) {
        pick_stripe(run, &shape, is_large);
    }
    uint32_t fewest = run_fewest_domains(&shape);
    if (is_large) {
        shape.node_count = LARGE_RACK_NODES - (run_one_in(run, 2) ? run_below(run, 16) : 0);
    } else if (shape.node_count == 0) {
        uint32_t domains = shape.domain_count != 0 ? shape.domain_count : fewest;
        shape.node_count = domains + (run_one_in(run, 3) ? 0 : 1 + run_any_scale(run, 3));
    }
    if (shape.domain_count == 0 && shape.node_count > fewest && run_one_in(run, 3)) {
        shape.domain_count = run_between(run, fewest, shape.node_count);
    }
    if (shape.core_count == 0) {
        shape.core_count = shape.node_count <= 10 || run->is_long ? RUN_PICK(run, core_counts) : 1;
    }
    shape.drive_count = shape.drive_count ? shape.drive_count : run_between(run, 1, 2);
    if (shape.drive_bytes == 0) {
        // Faults can leave a domain one drive, which must then hold a piece of every segment.
        uint64_t chunks = (uint64_t)RACK_SEGMENTS_PER_SHARD * shape.node_count * shape.core_count;
        shape.drive_bytes = LAYOUT_DRIVE_BYTES_MIN + chunks * max_u64(shape.chunk_bytes, MIB);
    }
    shape.memory_bytes = shape.memory_bytes ? shape.memory_bytes : RUN_PICK(run, memories);
    shape.failure_timeout = shape.failure_timeout ? shape.failure_timeout : RUN_PICK(run, timeouts);
    shape.grace_period = RUN_PICK(run, graces) * shape.failure_timeout;
    shape.scrub_period = run_one_in(run, 8) ? 10 * shape.failure_timeout : 0;
    return shape;
}

static void announce(struct run *run)
{
    const struct rack_shape *shape = run->shape;
    uint64_t *feats = run->totals->feats;
    log_info(
        "=== %u+%u, %u nodes in %u domains, each with %u cores and %u drives of %" PRIu64
        " MiB; %" PRIu64 " KiB a core; time-out %" PRIu64 " ms; grace %" PRIu64 " ms; shelter %u",
        shape->data_pieces, shape->parity_pieces, shape->node_count, shape->domain_count,
        shape->core_count, shape->drive_count, shape->drive_bytes / MIB, shape->memory_bytes / KIB,
        shape->failure_timeout / MILLISECOND, shape->grace_period / MILLISECOND, run->shelter);
    feats[FEAT_4_AND_2] = shape->data_pieces == 4 && shape->parity_pieces == 2;
    feats[FEAT_8_AND_4] = shape->data_pieces == 8 && shape->parity_pieces == 4;
    feats[FEAT_16_AND_2] = shape->data_pieces == 16 && shape->parity_pieces == 2;
    feats[FEAT_40_NODES] = shape->node_count >= LARGE_RACK_NODES;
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
    uint64_t shards = (uint64_t)rack_node_count(run->rack) * shape->core_count;
    log_info("=== the space must come back");
    wait_for_space(run, shards * (shape->data_pieces + shape->parity_pieces));
    if (run_one_in(run, 3)) {
        // A removal that is still under way would leave the next epoch's mover data to move.
        fiber_sleep(2 * shape->failure_timeout);
        harm_black_out(run);
        rack_start_all(run->rack);
        rack_wait_until_healthy(run->rack);
        wait_for_space(run, 0);
    }
}

static void check_at_end(struct run *run)
{
    run->shelter = 0;
    rack_wait_until_healthy(run->rack);
    oracle_check_namespace(run);
    if (run_one_in(run, 3)) {
        harm_black_out(run);
        rack_start_all(run->rack);
        rack_wait_until_healthy(run->rack);
    }
    harm_cut_power(run, run->shape->parity_pieces, &(struct victims){0});
    tenants_audit(run, "with m domains off");

    // Half of the runs delete while the drives that hold some of the chunks are away.
    if (run_one_in(run, 2)) {
        rack_start_all(run->rack);
    }
    tenants_move_out(run);
    rack_start_all(run->rack);
    rack_wait_until_healthy(run->rack);
    check_space(run);
    oracle_check_namespace(run);
}

static void sum_up(struct run *run)
{
    const struct sim_counters *world = sim_counters(run->sim);
    struct workload_totals *totals = run->totals;
    totals->events = world->events;
    totals->simulated_time = sim_now(run->sim);
    totals->feats[FEAT_TORN_WRITE] = world->torn_writes;
    totals->feats[FEAT_LOST_WRITE] = world->lost_writes;
    totals->feats[FEAT_MISDIRECTED_WRITE] = world->misdirected_writes;
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        totals->counts[counter] = sim_count(run->sim, counter);
    }
}

void workload_run(struct sim *sim, void *argument)
{
    struct workload_options *options = argument;
    struct run run = {
        .sim = sim,
        .random = sim_random(sim),
        .options = options,
        .totals = &options->totals,
    };
    options->totals = (struct workload_totals){0};
    run.is_long = options->episodes == 0 && run_one_in(&run, LONG_RUN_ODDS);
    struct rack_shape wanted = pick_shape(&run, options->shape);
    run.rack = rack_create(sim, &wanted);
    run.shape = rack_shape(run.rack);
    run.shelter = run_one_in(&run, 5) ? rack_pick_node(run.rack) : 0;
    announce(&run);

    uint32_t episodes = run.is_long ? run_between(&run, 8, 20) : run_between(&run, 2, 4);
    harm_prepare(&run);
    tenants_move_in(&run);
    faults_run(&run, options->episodes != 0 ? options->episodes : episodes);
    run.is_ending = true;
    tenants_stop(&run);
    check_at_end(&run);
    sum_up(&run);
}
