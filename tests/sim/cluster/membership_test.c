// One fault at a time. Times here are simulated, so a seed always gives the same ones.
#include "tests/sim/cluster/fleet.h"
#include "tests/support/test.h"

#define SEEDS 20
#define NON_VOTER 6

static struct sim_machine *machine(struct fleet *fleet, uint32_t node)
{
    return fleet->nodes[node].machine;
}

static uint32_t leader_of(struct fleet *fleet)
{
    uint32_t leader = fleet_status(fleet, NON_VOTER)->leader;
    CHECK(leader != 0);
    return leader;
}

static uint32_t follower_of(struct fleet *fleet)
{
    return leader_of(fleet) % 5 + 1;
}

static void check_within(const char *what, uint64_t took, uint64_t limit_ms)
{
    log_info("%s took %llu ms", what, (unsigned long long)(took / MILLISECOND));
    CHECK(took <= limit_ms * MILLISECOND);
}

static void cold_start(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create(sim, (struct fleet_shape){0});
    for (int round = 0; round < 3; round++) {
        uint64_t began = clock_now();
        fleet_start_all(fleet);
        fleet_wait_until_settled(fleet);
        check_within("a cold start", clock_now() - began, 700);
        fiber_sleep(random_below(sim_random(sim), 300 * MILLISECOND));
        for (uint32_t id = 1; id <= 6; id++) {
            sim_machine_cut_power(machine(fleet, id));
        }
    }
}

TEST(a_cold_start_needs_no_time_out)
{
    sim_run_seeds(SEEDS, cold_start, NULL);
}

static void check_even_spread(struct fleet *fleet)
{
    uint32_t fewest = UINT32_MAX;
    uint32_t most = 0;
    for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
        if (!map_node(fleet_map(fleet), id)->up) {
            continue;
        }
        uint32_t total = 0;
        for (uint32_t core = 0; core < fleet->shape.core_count; core++) {
            uint32_t held = fleet_shards_held(fleet, id, core);
            CHECK(held == 1 || held == 2);
            total += held;
        }
        fewest = min_u64(fewest, total);
        most = max_u64(most, total);
    }
    CHECK(most - fewest <= 1);
}

static void failover(struct sim *sim, void *of_leader)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){.core_count = 4});
    void (*const faults[])(struct sim_machine *) = {sim_machine_crash, sim_machine_cut_power,
                                                    sim_machine_pause};
    for (size_t i = 0; i < ARRAY_LENGTH(faults); i++) {
        uint32_t victim = of_leader != NULL ? leader_of(fleet) : follower_of(fleet);
        fiber_sleep(random_below(sim_random(sim), SECOND));
        faults[i](machine(fleet, victim));
        // An election may begin with a split vote.
        check_within("a failover", fleet_wait_until_held(fleet, victim),
                     of_leader != NULL ? 1850 : 1650);
        check_even_spread(fleet);

        uint64_t began = clock_now();
        sim_machine_resume(machine(fleet, victim));
        fleet_start(fleet, victim);
        fleet_wait_until_settled(fleet);
        check_within("a hand-back", clock_now() - began, 500);
        fiber_sleep(2 * SECOND);
    }
}

TEST(a_dead_followers_shards_spread_evenly_and_return_without_a_wait)
{
    sim_run_seeds(SEEDS, failover, NULL);
}

TEST(a_dead_leaders_shards_spread_evenly_and_return_without_a_wait)
{
    sim_run_seeds(SEEDS, failover, &(bool){true});
}

static void quick_restart(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    uint32_t node = random_below(sim_random(sim), 2) ? NON_VOTER : follower_of(fleet);
    uint32_t epoch = fleet_map(fleet)->shards[node - 1].epoch;
    sim_machine_crash(machine(fleet, node));
    fleet_start(fleet, node);
    check_within("a restart", fleet_wait_until_held(fleet, 0), 400);
    CHECK_EQ(fleet_map(fleet)->shards[node - 1].owner, node);
    CHECK_EQ(fleet_map(fleet)->shards[node - 1].epoch, epoch + 1);
}

TEST(a_restarted_node_keeps_its_shards_at_a_higher_epoch)
{
    sim_run_seeds(SEEDS, quick_restart, NULL);
}

static void busy_nodes(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    uint64_t version = fleet_map(fleet)->version;
    for (uint32_t round = 0; round < 18; round++) {
        sim_machine_pause(machine(fleet, round % 6 + 1));
        fiber_sleep(200 * MILLISECOND);
        CHECK_EQ(fleet_wait_until_held(fleet, 0), 0);
        sim_machine_resume(machine(fleet, round % 6 + 1));
        fiber_sleep(300 * MILLISECOND + random_below(sim_random(sim), 100 * MILLISECOND));
    }
    CHECK_EQ(fleet_map(fleet)->version, version);
}

TEST(a_node_that_is_busy_for_200_ms_costs_no_lease_and_no_election)
{
    sim_run_seeds(SEEDS, busy_nodes, NULL);
}

static void stall_other_cores(struct fleet *fleet, bool stalled)
{
    for (uint32_t id = 1; id < NON_VOTER; id++) {
        sim_machine_stall_core(machine(fleet, id), 1, stalled);
    }
}

static void slow_release(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    sim_machine_crash(machine(fleet, NON_VOTER));
    fleet_wait_until_held(fleet, NON_VOTER);
    CHECK_EQ(fleet_map(fleet)->shards[NON_VOTER - 1].core, 1);

    stall_other_cores(fleet, true);
    fleet_start(fleet, NON_VOTER);
    fiber_sleep(300 * MILLISECOND);
    CHECK_EQ(fleet_shards_held(fleet, NON_VOTER, 0) + fleet_shards_held(fleet, NON_VOTER, 1), 0);
    stall_other_cores(fleet, false);
    fleet_wait_until_settled(fleet);
}

TEST(a_hand_back_waits_for_the_core_that_holds_the_shard)
{
    sim_run_seeds(SEEDS, slow_release, NULL);
}

static void hung_core(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    sim_machine_stall_core(machine(fleet, NON_VOTER), 1, true);
    fleet_wait_until_held(fleet, NON_VOTER);
    sim_machine_stall_core(machine(fleet, NON_VOTER), 1, false);
    fleet_wait_until_settled(fleet);
}

TEST(the_shards_of_a_node_with_a_hung_core_move)
{
    sim_run_seeds(SEEDS, hung_core, NULL);
}

static void all_stand_still(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    for (uint32_t id = 1; id <= 6; id++) {
        sim_machine_pause(machine(fleet, id));
    }
    fiber_sleep(5 * SECOND);
    for (uint32_t id = 1; id <= 6; id++) {
        sim_machine_resume(machine(fleet, id));
    }
    fiber_sleep(3 * SECOND);
    fleet_wait_until_settled(fleet);
    for (uint32_t i = 0; i < fleet_map(fleet)->shard_count; i++) {
        CHECK_EQ(fleet_map(fleet)->shards[i].epoch, 1);
    }
}

TEST(a_pause_of_the_whole_cluster_moves_no_shard)
{
    sim_run_seeds(SEEDS, all_stand_still, NULL);
}

// Here the lease outlasts the leader's failure time-out, so only the wait keeps the owners apart.
static void long_lease(struct sim *sim, void *leader_dies)
{
    struct fleet *fleet = fleet_create(sim, (struct fleet_shape){0});
    fleet->nodes[NON_VOTER].failure_timeout = 8 * SECOND;
    sim_machine_set_clock_drift(machine(fleet, NON_VOTER), -40000);
    fleet_start_all(fleet);
    fleet_wait_until_settled(fleet);
    uint32_t leader = leader_of(fleet);
    sim_partition(&fleet->nodes[NON_VOTER].machine, 1);
    if (leader_dies != NULL) {
        while (map_node(fleet_map(fleet), NON_VOTER)->up) {
            fiber_sleep(10 * MILLISECOND);
        }
        sim_machine_crash(machine(fleet, leader));
    }
    fleet_wait_until_held(fleet, NON_VOTER);
    sim_heal(sim);
    fleet_start_all(fleet);
    fleet_wait_until_settled(fleet);
}

TEST(a_revoked_lease_is_waited_out)
{
    sim_run_seeds(SEEDS, long_lease, NULL);
}

TEST(a_new_leader_waits_out_a_revoked_lease_afresh)
{
    sim_run_seeds(SEEDS, long_lease, &(bool){true});
}

static void cut_off_leader(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    uint32_t leader = leader_of(fleet);
    struct sim_machine *minority[] = {machine(fleet, leader), machine(fleet, NON_VOTER)};
    sim_partition(minority, ARRAY_LENGTH(minority));
    fiber_sleep(510 * MILLISECOND);
    CHECK_EQ(fleet_shards_held(fleet, leader, 0) + fleet_shards_held(fleet, NON_VOTER, 0), 0);
    fleet_wait_until_held(fleet, leader);
    CHECK_EQ(fleet_status(fleet, leader)->health, CLUSTER_UNAVAILABLE);
    sim_heal(sim);
    fleet_wait_until_settled(fleet);
}

TEST(a_leader_without_a_quorum_renews_no_lease)
{
    sim_run_seeds(SEEDS, cut_off_leader, NULL);
}

static void lagging_voter(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    uint32_t lagger = follower_of(fleet);
    sim_machine_crash(machine(fleet, lagger));
    for (int i = 0; i < 20; i++) {
        sim_machine_crash(machine(fleet, NON_VOTER));
        fleet_start(fleet, NON_VOTER);
        fleet_wait_until_held(fleet, 0);
    }
    // From here on no change can be committed without it.
    sim_machine_crash(machine(fleet, lagger % 5 + 1));
    sim_machine_crash(machine(fleet, (lagger + 1) % 5 + 1));
    fleet_start(fleet, lagger);
    fleet_wait_until_held(fleet, 0);
    CHECK_EQ(fleet_wait_for_health(fleet, lagger, CLUSTER_DEGRADED)->nodes_up, 4);
}

TEST(a_voter_that_missed_more_than_the_log_catches_up_by_snapshot)
{
    sim_run_seeds(SEEDS, lagging_voter, NULL);
}

static void pull_drive_12(void *member)
{
    member_remove_drive(member, 12);
}

static void losses(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    const struct cluster_status *status = fleet_status(fleet, 1);
    CHECK_EQ(status->failures_tolerated, 2);
    CHECK_EQ(status->shards_serving, 12);
    CHECK_EQ(status->raw_bytes, 12 * MIB * status->map->drives[0].chunk_count);
    CHECK(status->usable_free_bytes > 0 && status->usable_bytes < status->raw_bytes * 4 / 6);

    CHECK(sim_call(machine(fleet, 6), 1, pull_drive_12, fleet->nodes[6].member));
    status = fleet_wait_for_health(fleet, 1, CLUSTER_DEGRADED);
    CHECK_EQ(status->failures_tolerated, 1);
    CHECK_EQ(status->drives_up, 11);
    CHECK_STR(status->waiting_for, "node6 to get back a missing drive");

    sim_machine_crash(machine(fleet, 5));
    fleet_wait_until_held(fleet, 5);
    status = fleet_wait_for_health(fleet, 1, CLUSTER_DEGRADED);
    CHECK_EQ(status->failures_tolerated, 0);
    CHECK_CONTAINS(status->waiting_for, "node5 to come up");

    sim_machine_crash(machine(fleet, 4));
    fleet_wait_until_held(fleet, 4);
    fiber_sleep(SECOND);
    status = fleet_status(fleet, 1);
    CHECK(status->leader != 0 && status->shards_serving == 12);
    CHECK_EQ(status->health, CLUSTER_UNAVAILABLE);

    sim_machine_crash(machine(fleet, 3));
    fiber_sleep(2 * SECOND);
    status = fleet_status(fleet, 6);
    CHECK_EQ(status->health, CLUSTER_UNAVAILABLE);
    CHECK_STR(status->waiting_for,
              "a leader, which needs 3 of the 5 voters; node3, node4, node5 to answer");

    sim_machine_crash(machine(fleet, 6));
    fleet_start_all(fleet);
    fleet_wait_until_settled(fleet);
}

TEST(status_follows_each_loss_and_says_what_is_missing)
{
    sim_run_seeds(SEEDS, losses, NULL);
}

static void stuck_shard(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create(sim, (struct fleet_shape){.core_count = 1});
    fleet->nodes[3].shards_wait_for = "a third journal drive";
    fleet_start_all(fleet);
    fiber_sleep(2 * SECOND);
    const struct cluster_status *status = fleet_status(fleet, 1);
    CHECK_EQ(status->health, CLUSTER_UNAVAILABLE);
    CHECK_EQ(status->shards_serving, 5);
    CHECK_STR(status->waiting_for, "shard 2 on node3 (a third journal drive)");
}

TEST(status_passes_on_what_a_shard_waits_for)
{
    sim_run_seeds(3, stuck_shard, NULL);
}

static void usage_spreads(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){0});
    struct chunk_usage before = cluster_view_usage(fleet->nodes[1].cores[1].view, 11);
    CHECK(before.data_reserve > 0);
    fiber_sleep(7 * SECOND); // until each node has probed all the others
    struct sim_counters idle = *sim_counters(sim);
    fiber_sleep(10 * SECOND);
    CHECK_EQ(sim_counters(sim)->drive_writes, idle.drive_writes);
    CHECK_EQ(sim_counters(sim)->connections, idle.connections);
    uint64_t probe_bytes = 6 * 9 * 64 * KIB;
    CHECK(sim_counters(sim)->network_bytes - idle.network_bytes < 300 * KIB + probe_bytes);
}

TEST(an_idle_cluster_shares_usage_with_little_traffic_and_no_writes)
{
    sim_run_seeds(3, usage_spreads, NULL);
}
