// What the cluster decides by itself when drives, nodes and voters are lost.
#include "tests/sim/cluster/operator.h"
#include "tests/sim/cluster/stripes.h"
#include "tests/support/test.h"

#define SEEDS 8
#define GRACE (10 * SECOND)

static struct fleet *running_fleet(struct sim *sim, uint32_t node_count)
{
    return fleet_create_running(
        sim,
        (struct fleet_shape){.node_count = node_count, .grace_period = GRACE, .has_data = true});
}

static enum map_drive_state state_of(const struct fleet *fleet, uint32_t drive)
{
    return map_drive(fleet_map(fleet), drive)->state;
}

static void crash(struct fleet *fleet, uint32_t node)
{
    sim_machine_crash(fleet->nodes[node].machine);
}

static void reboot_within_grace(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    uint32_t pieces = stripes_pieces_on(fleet->stripes, 1);
    uint32_t journals = fleet_journals_on(fleet, 1);
    crash(fleet, 1);
    fiber_sleep(GRACE / 2);
    const struct cluster_status *status = fleet_status(fleet, 7);
    CHECK_EQ(status->failures_tolerated, 1);
    CHECK_EQ(status->rebuild.drives_away, 2);
    CHECK(status->rebuild.grace_left > GRACE / 2 && status->rebuild.grace_left < GRACE);

    fleet_start(fleet, 1);
    operator_wait_until_done(fleet, 7);
    fiber_sleep(GRACE);
    CHECK_EQ(map_drive(fleet_map(fleet), 1)->leaving_version, 0);
    CHECK_EQ(stripes_pieces_on(fleet->stripes, 1), pieces);
    CHECK_EQ(fleet_journals_on(fleet, 1), journals);
    CHECK(map_node(fleet_map(fleet), 1)->voter);
}

TEST(a_node_that_returns_within_the_grace_period_loses_nothing)
{
    sim_run_seeds(SEEDS, reboot_within_grace, NULL);
}

static void dead_node(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    crash(fleet, 1);
    FLEET_AWAIT(fleet_status(fleet, 7)->failures_tolerated == 1);
    FLEET_AWAIT(state_of(fleet, 1) == MAP_DRIVE_LOST);
    FLEET_AWAIT(fleet_status(fleet, 7)->failures_tolerated == 2);
    const struct cluster_status *status = fleet_wait_for_health(fleet, 7, CLUSTER_DEGRADED);
    CHECK_STR(status->waiting_for, "node1 to come up");
    CHECK_EQ(fleet_journals_on(fleet, 1) + fleet_journals_on(fleet, 2), 0);
    CHECK(!map_node(status->map, 1)->voter);

    // The promise is kept: two more can go.
    crash(fleet, 2);
    crash(fleet, 3);
    fleet_wait_until_held(fleet, 0);
    CHECK_EQ(fleet_wait_for_health(fleet, 7, CLUSTER_DEGRADED)->failures_tolerated, 0);
    fleet_start_all(fleet);
    operator_wait_until_done(fleet, 1);
    CHECK_EQ(state_of(fleet, 1), MAP_DRIVE_IN_SERVICE);
    CHECK(fleet_journals_on(fleet, 1) > 0);
}

TEST(tolerance_rises_again_after_a_rebuild_while_the_node_is_still_dead)
{
    sim_run_seeds(SEEDS, dead_node, NULL);
}

static void grace_outlasts_leaders(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 8);
    crash(fleet, 8);
    uint64_t began = clock_now();
    while (state_of(fleet, 15) != MAP_DRIVE_LOST) {
        CHECK(clock_now() - began < 2 * GRACE);
        fiber_sleep(GRACE / 3);
        uint32_t leader = fleet_wait_for_health(fleet, 7, CLUSTER_DEGRADED)->leader;
        crash(fleet, leader);
        fleet_start(fleet, leader);
    }
    CHECK(clock_now() - began >= GRACE);
}

TEST(a_new_leader_does_not_begin_the_grace_period_again)
{
    sim_run_seeds(SEEDS, grace_outlasts_leaders, NULL);
}

static void two_down(struct sim *sim, void *node_count)
{
    struct fleet *fleet = running_fleet(sim, *(uint32_t *)node_count);
    crash(fleet, 1);
    crash(fleet, 2);
    fiber_sleep(GRACE * 7 / 10);
    bool has_spare = fleet->shape.node_count > 6;
    CHECK_EQ(state_of(fleet, 1), has_spare ? MAP_DRIVE_LOST : MAP_DRIVE_IN_SERVICE);
    if (!has_spare) {
        FLEET_AWAIT(fleet_status(fleet, 6)->rebuild.stranded_bytes > 0);
        const struct cluster_status *status = fleet_wait_for_health(fleet, 6, CLUSTER_DEGRADED);
        CHECK_STR(status->rebuild.stranded_why, "stripe 4+2 needs 6 failure domains, but 4 work");
        CHECK_EQ(status->failures_tolerated, 0);
    }
}

TEST(the_grace_period_is_cut_short_at_the_last_failure_if_there_is_a_spare_domain)
{
    sim_run_seeds(SEEDS, two_down, &(uint32_t){7});
    sim_run_seeds(SEEDS, two_down, &(uint32_t){6});
}

static void failed_drive(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    uint64_t bytes = stripes_pieces_on(fleet->stripes, 3) * STRIPES_PIECE_BYTES;
    fleet->rebuild_is_paused = true;
    member_drop_drive(fleet->nodes[2].member, 3);
    fiber_sleep(2 * SECOND);
    const struct cluster_status *status = fleet_status(fleet, 1);
    CHECK_EQ(state_of(fleet, 3), MAP_DRIVE_LOST);
    CHECK_EQ(status->failures_tolerated, 1);
    CHECK_EQ(status->rebuild.left_bytes, bytes);
    CHECK_EQ(status->rebuild.time_left, 0);
    CHECK_STR(status->waiting_for, "node2 to have a lost or damaged drive replaced");

    fleet->rebuild_is_paused = false;
    fiber_sleep(STRIPES_TICK);
    fleet->rebuild_is_paused = true;
    fiber_sleep(SECOND);
    const struct cluster_rebuild *rebuild = &fleet_status(fleet, 1)->rebuild;
    CHECK(rebuild->done_bytes > 0 && rebuild->left_bytes > 0);
    CHECK_EQ(rebuild->done_bytes + rebuild->left_bytes, bytes);
    CHECK(rebuild->bytes_per_second > rebuild->done_bytes / 4);
    CHECK(rebuild->bytes_per_second < rebuild->done_bytes / 2);
    CHECK_EQ(rebuild->time_left,
             divide_up(rebuild->left_bytes, rebuild->bytes_per_second) * SECOND);

    fleet->rebuild_is_paused = false;
    FLEET_AWAIT(fleet_status(fleet, 1)->failures_tolerated == 2);
    CHECK_EQ(state_of(fleet, 3), MAP_DRIVE_LOST);
    operator_add_drive(fleet, 2, 3);
    CHECK_EQ(operator_wait_until_done(fleet, 1)->drives, 12);
    CHECK_EQ(state_of(fleet, 3), MAP_DRIVE_REMOVED);
}

TEST(a_failed_drive_is_rebuilt_at_once_with_progress_and_removed_when_replaced)
{
    sim_run_seeds(SEEDS, failed_drive, NULL);
}

static void slow_drive(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    member_set_drive_slow(fleet->nodes[2].member, 3, true);
    FLEET_AWAIT(map_drive(fleet_map(fleet), 3)->slow);
    CHECK_EQ(state_of(fleet, 3), MAP_DRIVE_IN_SERVICE);
    member_set_drive_slow(fleet->nodes[2].member, 3, false);
    FLEET_AWAIT(!map_drive(fleet_map(fleet), 3)->slow);
}

TEST(the_map_shows_a_drive_as_slow_while_its_node_says_so)
{
    sim_run_seeds(2, slow_drive, NULL);
}

// The survey saw node 8 down and the data whole. The node's return and second fall must count,
// since it may have been written to in between.
static void falls_again(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 8);
    crash(fleet, 8);
    FLEET_AWAIT(state_of(fleet, 15) == MAP_DRIVE_LOST);
    FLEET_AWAIT(fleet_status(fleet, 7)->failures_tolerated == 2);
    fiber_sleep(2 * SECOND);
    fleet->surveys_are_paused = true;
    fleet_start(fleet, 8);
    FLEET_AWAIT(map_drive_is_up(fleet_map(fleet), 15));
    crash(fleet, 8);
    fiber_sleep(3 * SECOND);
    CHECK_EQ(fleet_status(fleet, 7)->failures_tolerated, 1);
    fleet->surveys_are_paused = false;
    FLEET_AWAIT(fleet_status(fleet, 7)->failures_tolerated == 2);
}

TEST(a_domain_that_came_back_and_went_again_counts_until_the_next_survey)
{
    sim_run_seeds(SEEDS, falls_again, NULL);
}

static void cold_start_while_impaired(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 7);
    fleet->rebuild_is_paused = true;
    crash(fleet, 7);
    FLEET_AWAIT(fleet_map(fleet)->shards[0].impaired);
    fleet->surveys_are_paused = true;
    for (uint32_t id = 1; id <= 6; id++) {
        sim_machine_cut_power(fleet->nodes[id].machine);
    }
    fleet_start_all(fleet);
    fiber_sleep(3 * SECOND);
    const struct cluster_status *status = fleet_status(fleet, 1);
    CHECK_STR(status->waiting_for, "shards to survey their protection");
    CHECK_EQ(status->failures_tolerated, 0);
    fleet->surveys_are_paused = false;
    operator_wait_until_done(fleet, 1);
}

TEST(a_cluster_that_was_impaired_is_not_healthy_before_its_shards_say_so)
{
    sim_run_seeds(SEEDS, cold_start_while_impaired, NULL);
}

// Nodes 1, 4 and 5 commit a change that nodes 2 and 3 miss. If node 1, wiped, voted as before, the
// three could elect a leader that lacks it, and the fleet would see two maps of one version.
static void lost_voter(struct sim *sim, void *argument)
{
    struct fleet *fleet = fleet_create_running(sim, (struct fleet_shape){.data_pieces = 3});
    uint64_t seat = map_node(fleet_map(fleet), 1)->seat;
    crash(fleet, 2);
    crash(fleet, 3);
    CHECK_EQ(operator_change(fleet, 4, (struct cluster_change){.type = CLUSTER_START_SCRUB}), 0);
    for (uint32_t id = 1; id <= 5; id++) {
        sim_machine_cut_power(fleet->nodes[id].machine);
    }
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        sim_drive_wipe(fleet->nodes[1].drives[i]);
    }
    fleet_form_node(fleet, 1);
    for (uint32_t id = 1; id <= 3; id++) {
        fleet_start(fleet, id);
    }
    fiber_sleep(5 * SECOND);
    CHECK_EQ(fleet_status(fleet, 2)->leader, 0);

    fleet_start_all(fleet);
    const struct cluster_map *map = operator_wait_until_done(fleet, 1)->map;
    CHECK_EQ(map->scrub_round, 1);
    CHECK(map_node(map, 1)->voter && map_node(map, 1)->seat != seat);

    // Its new vote is needed, and outlasts a restart.
    crash(fleet, 1);
    crash(fleet, 4);
    crash(fleet, 5);
    fleet_start(fleet, 1);
    FLEET_AWAIT(fleet_status(fleet, 2)->leader != 0);
}

TEST(a_voter_that_has_lost_its_state_rejoins_as_a_new_member)
{
    sim_run_seeds(SEEDS, lost_voter, NULL);
}

static void mute_voter(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        sim_drive_set_faults(fleet->nodes[1].drives[i],
                             (struct sim_drive_faults){.write_error_permille = 1000});
    }
    CHECK_EQ(operator_change(fleet, 6, (struct cluster_change){.type = CLUSTER_START_SCRUB}), 0);
    FLEET_AWAIT(fleet_status(fleet, 6)->failures_tolerated == 1);
    FLEET_AWAIT(map_node(fleet_map(fleet), 6)->voter);
    CHECK(!map_node(fleet_map(fleet), 1)->voter);
}

TEST(a_voter_that_cannot_save_is_counted_out_and_replaced)
{
    sim_run_seeds(SEEDS, mute_voter, NULL);
}

static void scrub_on_demand(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    struct cluster_change start = {.type = CLUSTER_START_SCRUB};
    crash(fleet, 5);
    CHECK_EQ(operator_change(fleet, 6, start), 0);
    fiber_sleep(5 * SECOND);
    const struct cluster_status *status = fleet_status(fleet, 6);
    CHECK(status->scrub.running && status->map->scrub_is_urgent);
    CHECK_EQ(status->scrub.shards_finished, 12);
    CHECK_STR(status->scrub.waiting_for, "node5 to come up");

    crash(fleet, status->leader);
    fleet_start_all(fleet);
    FLEET_AWAIT(fleet_map(fleet)->scrub_finished_at != 0);
    status = operator_wait_until_done(fleet, 6);
    CHECK_EQ(status->map->scrub_round, 1);
    CHECK_EQ(status->scrub.totals.repaired_blocks, 12 + 6);
    CHECK_EQ(status->scrub.totals.checked_bytes, MIB * STRIPES_SCRUB_TICKS * (12 + 6));

    fleet->lost_blocks = 3;
    CHECK_EQ(operator_change(fleet, 6, start), 0);
    CHECK_CONTAINS(fleet_wait_for_health(fleet, 6, CLUSTER_DEGRADED)->waiting_for, "3 blocks");
    fleet->lost_blocks = 0;
    CHECK_EQ(operator_change(fleet, 6, start), 0);
    fleet_wait_for_health(fleet, 6, CLUSTER_HEALTHY);
}

TEST(a_scrub_says_what_it_waits_for_outlasts_its_leader_and_keeps_its_totals)
{
    sim_run_seeds(SEEDS, scrub_on_demand, NULL);
}

static void weekly_scrub(struct sim *sim, void *argument)
{
    struct fleet *fleet = running_fleet(sim, 6);
    for (uint64_t day = 1; day <= 15; day++) {
        for (uint32_t id = 1; id <= 6; id++) {
            sim_machine_cut_power(fleet->nodes[id].machine);
            sim_machine_step_wall_clock(fleet->nodes[id].machine, (int64_t)(SECOND * 24 * 3610));
        }
        fleet_start_all(fleet);
        fiber_sleep(2 * SECOND);
        CHECK_EQ(fleet_map(fleet)->scrub_round, day / 7);
        CHECK(!fleet_map(fleet)->scrub_is_urgent);
    }
}

TEST(a_scrub_begins_every_seven_days_across_power_cuts)
{
    sim_run_seeds(2, weekly_scrub, NULL);
}

static void idle_with_reports(struct sim *sim, void *argument)
{
    uint64_t bytes[2];
    for (int has_data = 0; has_data < 2; has_data++) {
        struct fleet *fleet =
            fleet_create_running(sim, (struct fleet_shape){.core_count = 4, .has_data = has_data});
        fiber_sleep(10 * SECOND);
        struct sim_counters before = *sim_counters(sim);
        fiber_sleep(40 * SECOND);
        CHECK_EQ(sim_counters(sim)->drive_writes, before.drive_writes);
        bytes[has_data] = sim_counters(sim)->network_bytes - before.network_bytes;
        for (uint32_t id = 1; id <= 6; id++) {
            sim_machine_cut_power(fleet->nodes[id].machine);
        }
    }
    // Sending them at every beat would take 1.2 MiB. The probes vary by less than half of that.
    CHECK(bytes[1] < bytes[0] + 600 * KIB);
}

TEST(reports_that_the_leader_has_are_not_sent_again)
{
    sim_run_seeds(2, idle_with_reports, NULL);
}
