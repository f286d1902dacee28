// Random faults, on top of each other. The fleet checks safety throughout, and after each storm the
// cluster must settle. WEFT_CLUSTER_SEEDS=N runs more seeds.
#include <stdlib.h>

#include "tests/sim/cluster/operator.h"
#include "tests/support/test.h"

#define STORMS 3
#define FAULTS_PER_STORM 25

// The node that the operator asks, and never removes.
#define DESK 1

// Two clocks then differ by less than the tenth that a revocation allows for.
#define DRIFT_PPM_MAX 45000

enum fault {
    FAULT_CRASH,
    FAULT_POWER_CUT,
    FAULT_POWER_CUT_IN_A_WRITE,
    FAULT_POWER_CUT_OF_ALL,
    FAULT_PAUSE,
    FAULT_STALLED_CORE,
    FAULT_PARTITION,
    FAULT_DEAF,
    FAULT_MUTE,
    FAULT_SOME_LINKS,
    FAULT_RESETS,
    FAULT_BAD_DRIVES,
    FAULT_COUNT,
};

static uint64_t draw(struct fleet *fleet, uint64_t limit)
{
    return random_below(sim_random(fleet->sim), limit);
}

// Voters come first, and are picked more often.
static struct fleet_node *pick(struct fleet *fleet)
{
    uint32_t voters = 2 * fleet->shape.parity_pieces + 1;
    return &fleet->nodes[1 + draw(fleet, draw(fleet, 2) ? voters : fleet->shape.node_count)];
}

static void set_drive_faults(struct fleet_node *node, struct sim_drive_faults faults)
{
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        sim_drive_set_faults(node->drives[i], faults);
    }
}

static void cut_links(struct fleet *fleet, struct sim_machine *victim, enum fault fault)
{
    for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
        struct sim_machine *other = fleet->nodes[id].machine;
        if (other == victim || (fault == FAULT_SOME_LINKS && draw(fleet, 2))) {
            continue;
        }
        if (fault != FAULT_DEAF) {
            sim_link_cut(victim, other);
        }
        if (fault != FAULT_MUTE) {
            sim_link_cut(other, victim);
        }
    }
}

static void split(struct fleet *fleet)
{
    struct sim_machine *group[FLEET_NODES_MAX];
    size_t count = 0;
    for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
        if (draw(fleet, 3) == 0) {
            group[count++] = fleet->nodes[id].machine;
        }
    }
    sim_partition(group, count);
}

static void strike(struct fleet *fleet)
{
    struct fleet_node *node = pick(fleet);
    enum fault fault = draw(fleet, FAULT_COUNT);
    switch (fault) {
    case FAULT_CRASH:
        sim_machine_crash(node->machine);
        break;
    case FAULT_POWER_CUT:
        sim_machine_cut_power(node->machine);
        break;
    case FAULT_POWER_CUT_IN_A_WRITE:
        sim_machine_cut_power_at_write(node->machine, 1 + draw(fleet, 8));
        break;
    case FAULT_POWER_CUT_OF_ALL:
        for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
            sim_machine_cut_power(fleet->nodes[id].machine);
            set_drive_faults(&fleet->nodes[id], (struct sim_drive_faults){0});
        }
        fleet_start_all(fleet);
        break;
    case FAULT_PAUSE:
        sim_machine_pause(node->machine);
        break;
    case FAULT_STALLED_CORE:
        sim_machine_stall_core(node->machine, draw(fleet, fleet->shape.core_count), true);
        break;
    case FAULT_PARTITION:
        split(fleet);
        break;
    case FAULT_RESETS:
        sim_reset_connections(node->machine, 700);
        break;
    case FAULT_BAD_DRIVES:
        set_drive_faults(node, (struct sim_drive_faults){
                                   .extra_latency = draw(fleet, 400 * MILLISECOND),
                                   .write_error_permille = draw(fleet, 2) ? 1000 : 0,
                               });
        break;
    default:
        cut_links(fleet, node->machine, fault);
    }
}

static void mend(struct fleet_node *node)
{
    set_drive_faults(node, (struct sim_drive_faults){0});
    sim_machine_cut_power_at_write(node->machine, 0);
    sim_machine_resume(node->machine);
    for (uint32_t core = 0; core < node->fleet->shape.core_count; core++) {
        sim_machine_stall_core(node->machine, core, false);
    }
    fleet_start(node->fleet, node->id);
}

// Changes may be refused or time out. Either way they must leave a cluster that can settle.
static void meddle(struct fleet *fleet)
{
    static const enum cluster_change_type types[] = {
        CLUSTER_REMOVE_NODE, CLUSTER_KEEP_NODE,  CLUSTER_REMOVE_DRIVE,
        CLUSTER_KEEP_DRIVE,  CLUSTER_SET_DOMAIN, CLUSTER_START_SCRUB,
    };
    const struct cluster_map *map = fleet_map(fleet);
    struct cluster_change change = {
        .type = types[draw(fleet, ARRAY_LENGTH(types))],
        .node = 2 + draw(fleet, map->node_count - 1),
        .drive = 1 + draw(fleet, map->drive_count),
        .domain = draw(fleet, 2) ? CLUSTER_NEW_DOMAIN : draw(fleet, map->domain_count),
    };
    mend(&fleet->nodes[DESK]);
    fleet_status(fleet, DESK);
    operator_change(fleet, DESK, change);
}

static void storm(struct fleet *fleet)
{
    for (int i = 0; i < FAULTS_PER_STORM; i++) {
        if (fleet->shape.has_data && draw(fleet, 3) == 0) {
            meddle(fleet);
        }
        strike(fleet);
        fiber_sleep(draw(fleet, draw(fleet, 2) ? 2 * SECOND : 200 * MILLISECOND));
        for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
            if (draw(fleet, 3) == 0) {
                mend(&fleet->nodes[id]);
            }
        }
        if (draw(fleet, 3) == 0) {
            sim_heal(fleet->sim);
        }
        fiber_sleep(draw(fleet, draw(fleet, 2) ? SECOND : 20 * MILLISECOND));
    }
}

static void storms(struct sim *sim, void *shape)
{
    struct fleet *fleet = fleet_create(sim, *(struct fleet_shape *)shape);
    bool mixes_time_outs = draw(fleet, 3) == 0;
    for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
        int32_t drift = (int32_t)draw(fleet, 2 * DRIFT_PPM_MAX) - DRIFT_PPM_MAX;
        sim_machine_set_clock_drift(fleet->nodes[id].machine, drift);
        if (mixes_time_outs) {
            fleet->nodes[id].failure_timeout = SECOND + draw(fleet, 2 * SECOND);
        }
    }
    fleet_start_all(fleet);
    struct sim_conditions calm = *sim_conditions(sim);
    for (int i = 0; i < STORMS; i++) {
        if (draw(fleet, 3) == 0) {
            sim_conditions(sim)->network.spike = 600 * MILLISECOND;
            sim_conditions(sim)->network.spike_permille = 10;
            sim_conditions(sim)->core.spike = 300 * MILLISECOND;
            sim_conditions(sim)->core.spike_permille = 5;
        }
        storm(fleet);
        *sim_conditions(sim) = calm;
        sim_heal(sim);
        for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
            sim_machine_cut_power_at_write(fleet->nodes[id].machine, 0);
        }
        fiber_sleep(SECOND);
        for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
            mend(&fleet->nodes[id]);
        }
        if (!fleet->shape.has_data) {
            fleet_wait_until_settled(fleet);
            continue;
        }
        operator_wait_until_done(fleet, DESK);
        operator_add_node(fleet, DESK, CLUSTER_NEW_DOMAIN, 0);
    }
}

static void run_storms(uint64_t seeds, struct fleet_shape shape)
{
    const char *chosen = getenv("WEFT_CLUSTER_SEEDS");
    sim_run_seeds(chosen != NULL ? strtoull(chosen, NULL, 10) : seeds, storms, &shape);
}

TEST(six_nodes_keep_one_owner_for_each_shard_and_recover)
{
    run_storms(30, (struct fleet_shape){.core_count = 3});
}

TEST(nine_voters_keep_one_owner_for_each_shard_and_recover)
{
    run_storms(5, (struct fleet_shape){.data_pieces = 8, .parity_pieces = 4});
}

TEST(forty_nodes_keep_one_owner_for_each_shard_and_recover)
{
    run_storms(1, (struct fleet_shape){
                      .data_pieces = 16, .node_count = 40, .domain_count = 20, .core_count = 1});
}

// The grace period is short, so drives are lost and voters replaced in the middle of the faults.
TEST(a_cluster_that_heals_grows_and_shrinks_under_faults_stays_safe_and_settles)
{
    run_storms(15, (struct fleet_shape){.node_count = 8, .grace_period = SECOND, .has_data = true});
}

TEST(nine_voters_that_are_replaced_under_faults_stay_safe_and_settle)
{
    run_storms(2, (struct fleet_shape){.data_pieces = 8,
                                       .parity_pieces = 4,
                                       .node_count = 15,
                                       .core_count = 1,
                                       .grace_period = SECOND,
                                       .has_data = true});
}

TEST(a_seed_replays_exactly)
{
    struct sim_options options = {.seed = 7};
    struct fleet_shape shape = {0};
    CHECK_EQ(sim_run(&options, storms, &shape), sim_run(&options, storms, &shape));
}
