#include "tests/sim/rack_changes.h"
#include "tests/sim/workload/episodes.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/oracle.h"
#include "tests/sim/workload/pace.h"

#define WAVES_MAX 3

struct losses {
    struct run *run;
    struct victims nodes;
    struct victims drives;
    struct victims hosts; // of those drives
};

static void lose_in_a_domain(struct losses *losses, struct victims *hurt)
{
    struct run *run = losses->run;
    struct victims nodes = victims_pick(run, 1, run_one_in(run, 2), hurt);
    for (uint32_t i = 0; i < nodes.count; i++) {
        uint32_t node = nodes.ids[i];
        if (victims_have(&losses->hosts, node)) {
            continue;
        }
        if (victims_drives_of(run, node).count > 1 && run_one_in(run, 2)) {
            uint32_t drive = victims_pick_drive(run, node);
            rack_pull_drive(run->rack, drive);
            victims_add(&losses->drives, drive);
            victims_add(&losses->hosts, node);
            run_note(run, FEAT_LOST_DRIVE);
        } else {
            rack_retire_node(run->rack, node);
            victims_add(&losses->nodes, node);
            run_note(run, FEAT_LOST_NODE);
        }
    }
}

static bool has_spare_domains(struct run *run)
{
    return victims_all_domains(run).count >= run_fewest_domains(run->shape);
}

// Returns in the thick of a rebuild, if there is one.
static void await_rebuild(struct run *run)
{
    uint64_t before = sim_count(run->sim, COUNTER_REBUILT_PIECES);
    uint64_t deadline = clock_now() + run->shape->grace_period + 3 * run->shape->failure_timeout;
    while (sim_count(run->sim, COUNTER_REBUILT_PIECES) == before && clock_now() < deadline) {
        fiber_sleep(MILLISECOND);
    }
}

static bool has_noticed(const struct cluster_status *status, const void *argument)
{
    const struct losses *losses = argument;
    bool noticed = true;
    for (uint32_t i = 0; i < losses->nodes.count; i++) {
        noticed &= !map_node(status->map, losses->nodes.ids[i])->up;
    }
    for (uint32_t i = 0; i < losses->drives.count; i++) {
        noticed &= !map_drive(status->map, losses->drives.ids[i])->present;
    }
    return noticed;
}

static bool has_healed(const struct cluster_status *status, const void *argument)
{
    return has_noticed(status, argument) &&
           status->failures_tolerated == status->map->parity_pieces;
}

// Returns whether the cluster has healed itself.
static bool lose_a_wave(struct losses *losses)
{
    struct run *run = losses->run;
    uint32_t m = run->shape->parity_pieces;
    struct victims hurt = {0};

    pace_stir(run);
    lose_in_a_domain(losses, &hurt);
    pace_stir(run);
    if (has_spare_domains(run) && run_one_in(run, 2)) {
        await_rebuild(run);
    }
    for (uint64_t more = run_below(run, m); more > 0 && run_one_in(run, 2); more--) {
        lose_in_a_domain(losses, &hurt);
    }
    struct victims lost = hurt;
    harm_domains(run, run_below(run, m - hurt.count + 1), &hurt);
    pace_endure(run);
    harm_mend(run);
    pace_drain(run);
    harm_await_starts(run);

    bool heals = has_spare_domains(run) && !run_one_in(run, 4);
    uint32_t claim = heals ? oracle_await(run, "a full rebuild", has_healed, losses)
                           : oracle_await(run, "the losses", has_noticed, losses);
    if (claim > 0 && run_one_in(run, 2)) {
        oracle_test_claim(run, claim, lost);
        harm_await_starts(run);
        if (heals) {
            oracle_await(run, "full protection", has_healed, losses);
        }
    }
    return heals;
}

static bool remove_if_possible(struct run *run, struct cluster_change change)
{
    return has_spare_domains(run) && run_one_in(run, 2) &&
           rack_change(run->rack, change, NULL) == 0;
}

static void call_the_operator(struct losses *losses)
{
    struct run *run = losses->run;
    for (uint32_t i = 0; i < losses->nodes.count; i++) {
        uint32_t node = losses->nodes.ids[i];
        if (!remove_if_possible(run, (struct cluster_change){CLUSTER_REMOVE_NODE, .node = node})) {
            bool is_wiped = run_one_in(run, 2);
            rack_replace_node(run->rack, node, is_wiped);
            run_note(run, is_wiped ? FEAT_WIPED_NODE : FEAT_REPLACED_NODE);
        }
    }
    for (uint32_t i = 0; i < losses->drives.count; i++) {
        struct cluster_change removal = {CLUSTER_REMOVE_DRIVE, .drive = losses->drives.ids[i]};
        if (!remove_if_possible(run, removal)) {
            rack_add_drive(run->rack, losses->hosts.ids[i], removal.drive);
            run_note(run, FEAT_REPLACED_DRIVE);
        }
    }
    pace_stir(run);
    for (uint32_t i = 0; i < losses->nodes.count; i++) {
        episode_await_removal(run, losses->nodes.ids[i], 0);
    }
    for (uint32_t i = 0; i < losses->drives.count; i++) {
        episode_await_removal(run, 0, losses->drives.ids[i]);
    }
}

void episode_loss(struct run *run)
{
    struct losses losses = {.run = run};
    for (int waves = 1; lose_a_wave(&losses) && waves < WAVES_MAX && !run_one_in(run, 3); waves++) {
        run_note(run, FEAT_LOSS_AFTER_REBUILD);
    }
    call_the_operator(&losses);
}
