// The operator's changes, one at a time.
#include "tests/sim/cluster/operator.h"
#include "tests/sim/cluster/stripes.h"
#include "tests/support/test.h"

#define SEEDS 8

static struct fleet *running_fleet(struct sim *sim, uint32_t node_count)
{
    return fleet_create_running(sim,
                                (struct fleet_shape){.node_count = node_count, .has_data = true});
}

static int change_node(struct fleet *fleet, uint32_t via, enum cluster_change_type type,
                       uint32_t node)
{
    return operator_change(fleet, via, (struct cluster_change){.type = type, .node = node});
}

static int change_drive(struct fleet *fleet, enum cluster_change_type type, uint32_t drive)
{
    return operator_change(fleet, 1, (struct cluster_change){.type = type, .drive = drive});
}

static void growth(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    uint32_t node = operator_add_node(fleet, 6, CLUSTER_NEW_DOMAIN, 0);
    const struct cluster_status *status = operator_wait_until_done(fleet, node);
    CHECK_EQ(status->map->domain_count, 7);
    CHECK_EQ(fleet_shards_held(fleet, node, 0) + fleet_shards_held(fleet, node, 1), 1);
    CHECK(fleet_journals_on(fleet, 13) >= 3 && fleet_journals_on(fleet, 14) >= 3);

    uint32_t drive = operator_add_drive(fleet, 2, 0);
    CHECK_EQ(operator_wait_until_done(fleet, 1)->drives_up, 15);
    CHECK(fleet_journals_on(fleet, drive) >= 3);
    for (uint32_t id = 1; id <= 7; id++) {
        sim_machine_cut_power(fleet->nodes[id].machine);
    }
    fleet_start_all(fleet);
    CHECK_EQ(operator_wait_until_done(fleet, node)->drives_up, 15);
}

TEST(shards_and_journals_spread_onto_added_nodes_and_drives)
{
    sim_run_seeds(SEEDS, growth, NULL);
}

static void drain_leader(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    uint32_t node = fleet_status(fleet, 7)->leader;
    CHECK_EQ(change_node(fleet, 7, CLUSTER_REMOVE_NODE, node), 0);
    uint64_t began = clock_now();
    while (map_node(fleet_map(fleet), node)->state != MAP_NODE_REMOVED) {
        // No lease lapses and no node goes down: shards pause only for their own handovers.
        CHECK(cluster_view_has_lease(fleet->nodes[7].cores[0].view));
        CHECK(map_node(fleet_map(fleet), node)->up);
        CHECK(clock_now() - began < FLEET_PATIENCE);
        fiber_sleep(5 * MILLISECOND);
    }
    CHECK_EQ(operator_wait_until_done(fleet, 7)->nodes, 6);
    CHECK_EQ(change_node(fleet, 7, CLUSTER_REMOVE_NODE, node), 0);
    CHECK_EQ(change_node(fleet, 7, CLUSTER_KEEP_NODE, node), -EINVAL);

    uint64_t version = fleet_map(fleet)->version;
    sim_machine_crash(fleet->nodes[node].machine);
    fleet_start(fleet, node);
    fiber_sleep(3 * SECOND);
    CHECK_CONTAINS(fleet_status(fleet, node)->waiting_for, "removed from the cluster");
    CHECK_EQ(change_node(fleet, node, CLUSTER_REMOVE_NODE, 7), -EINVAL);
    CHECK_EQ(fleet_map(fleet)->version, version);
}

TEST(a_draining_leader_hands_over_without_a_stall_and_is_then_refused)
{
    sim_run_seeds(SEEDS, drain_leader, NULL);
}

static void drain_drive(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    fleet->surveys_are_paused = true;
    CHECK_EQ(change_drive(fleet, CLUSTER_REMOVE_DRIVE, 4), 0);
    fiber_sleep(3 * SECOND);
    CHECK_EQ(fleet_journals_on(fleet, 4), 0);
    fleet->surveys_are_paused = false;
    fleet->rebuild_is_paused = true;
    fiber_sleep(3 * SECOND);
    const struct cluster_status *status = fleet_status(fleet, 1);
    CHECK_EQ(status->health, CLUSTER_HEALTHY);
    CHECK_EQ(status->rebuild.drives_draining, 1);

    CHECK_EQ(change_drive(fleet, CLUSTER_KEEP_DRIVE, 4), 0);
    operator_wait_until_done(fleet, 1);
    CHECK(fleet_journals_on(fleet, 4) > 0);

    fleet->rebuild_is_paused = false;
    CHECK_EQ(change_drive(fleet, CLUSTER_REMOVE_DRIVE, 4), 0);
    CHECK_EQ(operator_wait_until_done(fleet, 1)->drives, 11);
    CHECK_EQ(change_drive(fleet, CLUSTER_KEEP_DRIVE, 4), -EINVAL);
}

TEST(a_drive_is_removed_only_when_empty_and_can_be_kept_until_then)
{
    sim_run_seeds(SEEDS, drain_drive, NULL);
}

static void cancelled_drain(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    fleet->rebuild_is_paused = true;
    CHECK_EQ(change_node(fleet, 7, CLUSTER_REMOVE_NODE, 2), 0);
    CHECK_EQ(change_node(fleet, 7, CLUSTER_REMOVE_NODE, 3), -ENOSPC);
    fiber_sleep(random_below(sim_random(sim), 500 * MILLISECOND));
    CHECK_EQ(change_node(fleet, 7, CLUSTER_KEEP_NODE, 2), 0);
    CHECK_EQ(operator_wait_until_done(fleet, 7)->drives_up, 14);
}

TEST(a_cancelled_drain_leaves_the_node_with_its_share)
{
    sim_run_seeds(SEEDS, cancelled_drain, NULL);
}

static void replace_dead_nodes(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    sim_machine_crash(fleet->nodes[1].machine);
    sim_machine_crash(fleet->nodes[2].machine);
    CHECK_EQ(change_node(fleet, 6, CLUSTER_REMOVE_NODE, 1), -ENOSPC);
    CHECK_CONTAINS(fleet->error.message, "need 6 failure domains, but only 5");
    operator_add_node(fleet, 6, 0, 1);
    operator_add_node(fleet, 6, 1, 2);
    const struct cluster_status *status = operator_wait_until_done(fleet, 8);
    CHECK_EQ(status->nodes, 6);
    CHECK_EQ(status->map->domain_count, 6);
}

TEST(dead_nodes_of_a_cluster_with_no_spare_can_be_replaced_but_not_removed)
{
    sim_run_seeds(SEEDS, replace_dead_nodes, NULL);
}

static void all_voters_replaced(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    sim_machine_crash(fleet->nodes[7].machine);
    for (uint32_t id = 1; id <= 5; id++) {
        operator_add_node(fleet, 6, id - 1, id);
        FLEET_AWAIT(map_node(fleet_map(fleet), id)->state == MAP_NODE_REMOVED);
        sim_machine_cut_power(fleet->nodes[id].machine);
    }
    fleet_start(fleet, 7);
    CHECK_EQ(operator_wait_until_done(fleet, 7)->nodes_up, 7);
}

TEST(a_node_that_slept_while_all_voters_were_replaced_finds_the_cluster)
{
    sim_run_seeds(SEEDS, all_voters_replaced, NULL);
}

static void moved_drive(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    fleet->rebuild_is_paused = true;
    operator_move_drive(fleet, 1, 2);
    FLEET_AWAIT(map_drive(fleet_map(fleet), 2)->node == 2);
    fiber_sleep(3 * SECOND);
    const struct cluster_status *status = fleet_status(fleet, 3);
    CHECK_EQ(status->drives_up, 12);
    CHECK_EQ(status->failures_tolerated, 1);
    CHECK_CONTAINS(status->waiting_for, "to regain full protection");
    fleet->rebuild_is_paused = false;
    operator_wait_until_done(fleet, 3);
}

TEST(a_drive_in_another_chassis_is_followed_and_its_domain_is_untangled)
{
    sim_run_seeds(SEEDS, moved_drive, NULL);
}

static void merged_domains(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    struct cluster_change change = {.type = CLUSTER_SET_DOMAIN, .node = 2, .domain = 0};
    CHECK_EQ(operator_change(fleet, 7, change), 0);
    CHECK(fleet_status(fleet, 7)->failures_tolerated < 2);
    operator_wait_until_done(fleet, 7);

    change.node = 3;
    CHECK_EQ(operator_change(fleet, 7, change), -ENOSPC);
    change = (struct cluster_change){
        .type = CLUSTER_SET_DOMAIN, .node = 2, .domain = CLUSTER_NEW_DOMAIN};
    CHECK_EQ(operator_change(fleet, 7, change), 0);
    CHECK_EQ(operator_change(fleet, 7, change), 0);
    CHECK_EQ(map_node(operator_wait_until_done(fleet, 7)->map, 2)->domain, 1);
}

TEST(voters_and_journals_leave_a_domain_that_has_come_to_hold_two)
{
    sim_run_seeds(SEEDS, merged_domains, NULL);
}

static void new_address(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    struct cluster_change change = {.type = CLUSTER_SET_ADDRESS, .node = 2};
    change.address = map_node(fleet_map(fleet), 3)->address;
    CHECK_EQ(operator_change(fleet, 6, change), -EEXIST);

    sim_machine_crash(fleet->nodes[2].machine);
    change.address = map_node(fleet_map(fleet), 2)->address;
    fleet->nodes[2].port = ++change.address.port;
    CHECK_EQ(operator_change(fleet, 6, change), 0);
    fleet_start(fleet, 2);
    operator_wait_until_done(fleet, 2);
    sim_machine_crash(fleet->nodes[3].machine);
    sim_machine_crash(fleet->nodes[4].machine);
    CHECK_EQ(operator_change(fleet, 6, (struct cluster_change){.type = CLUSTER_START_SCRUB}), 0);

    sim_machine_crash(fleet->nodes[5].machine);
    CHECK_EQ(operator_change(fleet, 6, change), -ETIMEDOUT);
}

TEST(a_voter_votes_from_its_new_address_and_no_change_is_made_without_a_quorum)
{
    sim_run_seeds(SEEDS, new_address, NULL);
}
