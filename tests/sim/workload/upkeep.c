#include "tests/sim/ballast.h"
#include "tests/sim/rack_changes.h"
#include "tests/sim/workload/episodes.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/oracle.h"
#include "tests/sim/workload/pace.h"

// On drives this full, data moves to new ones.
#define BALLAST_FREE_CHUNKS 16
#define BALLAST_DRIVES_MAX 12

// One piece of the operator's work, which goes on while other domains are harmed.
struct job {
    struct run *run;
    void (*function)(struct job *job);
    uint32_t node;
    uint32_t drive;     // one of that node's
    uint32_t neighbour; // a node in another domain
    uint32_t leaving_node;
    uint32_t leaving_drive;
    bool has_moved_drive;
};

struct removal {
    uint32_t node;
    uint32_t drive;
};

static bool is_removed(const struct cluster_status *status, const void *argument)
{
    const struct removal *removal = argument;
    return removal->drive != 0 ? map_drive(status->map, removal->drive)->state == MAP_DRIVE_REMOVED
                               : map_node(status->map, removal->node)->state == MAP_NODE_REMOVED;
}

void episode_await_removal(struct run *run, uint32_t node, uint32_t drive)
{
    oracle_await(run, "a removal", is_removed, &(struct removal){node, drive});
}

static void add_node(struct job *job)
{
    struct run *run = job->run;
    bool is_apart = run_one_in(run, 2);
    rack_add_node(run->rack, is_apart ? CLUSTER_NEW_DOMAIN : rack_domain_of(run->rack, job->node));
    run_note(run, FEAT_ADDED_NODE);
}

static void add_drive(struct job *job)
{
    rack_add_drive(job->run->rack, job->node, 0);
    run_note(job->run, FEAT_ADDED_DRIVE);
}

static void replace_drive(struct job *job)
{
    rack_add_drive(job->run->rack, job->node, job->drive);
    job->leaving_drive = job->drive;
    run_note(job->run, FEAT_REPLACED_DRIVE);
}

// Returns whether the removal goes ahead: the cluster may refuse, and the operator may think again.
static bool begin_removal(struct run *run, struct cluster_change change,
                          enum cluster_change_type undo)
{
    if (rack_change(run->rack, change, NULL) != 0) {
        return false;
    }
    if (!run_one_in(run, 4)) {
        return true;
    }
    fiber_sleep(run_any_scale(run, run->shape->failure_timeout));
    change.type = undo;
    return rack_change(run->rack, change, NULL) != 0;
}

static void drain_node(struct job *job)
{
    struct cluster_change change = {CLUSTER_REMOVE_NODE, .node = job->node};
    if (begin_removal(job->run, change, CLUSTER_KEEP_NODE)) {
        job->leaving_node = job->node;
        run_note(job->run, FEAT_DRAINED_NODE);
    }
}

static void drain_drive(struct job *job)
{
    struct cluster_change change = {CLUSTER_REMOVE_DRIVE, .drive = job->drive};
    if (victims_drives_of(job->run, job->node).count == 1) {
        replace_drive(job);
    } else if (begin_removal(job->run, change, CLUSTER_KEEP_DRIVE)) {
        job->leaving_drive = job->drive;
        run_note(job->run, FEAT_DRAINED_DRIVE);
    }
}

static void move_node(struct job *job)
{
    rack_move_node(job->run->rack, job->node);
    run_note(job->run, FEAT_MOVED_NODE);
}

static void move_drive(struct job *job)
{
    struct rack *rack = job->run->rack;
    if (victims_drives_of(job->run, job->node).count == 1) {
        move_node(job);
        return;
    }
    rack_move_drive(rack, job->drive, job->neighbour);
    pace_linger(job->run);
    rack_start_node(rack, job->node);
    rack_start_node(rack, job->neighbour);
    job->has_moved_drive = true;
    run_note(job->run, FEAT_MOVED_DRIVE);
}

static void do_job(void *argument)
{
    struct job *job = argument;
    job->function(job);
}

static bool is_with_neighbour(const struct cluster_status *status, const void *argument)
{
    const struct job *job = argument;
    return map_drive(status->map, job->drive)->node == job->neighbour;
}

static void finish_job(struct job *job)
{
    struct run *run = job->run;
    if (job->leaving_node != 0) {
        episode_await_removal(run, job->leaving_node, 0);
        rack_retire_node(run->rack, job->leaving_node);
    } else if (job->leaving_drive != 0) {
        episode_await_removal(run, 0, job->leaving_drive);
        rack_pull_drive(run->rack, job->leaving_drive);
    } else if (job->has_moved_drive) {
        // The next start makes the guest its own, so that later episodes may take its other drives.
        oracle_await(run, "the drive's move", is_with_neighbour, job);
        harm_settle(run);
        fiber_sleep(run->shape->failure_timeout);
        sim_machine_crash(rack_machine(run->rack, job->neighbour));
        rack_start_node(run->rack, job->neighbour);
    }
}

void episode_upkeep(struct run *run)
{
    static void (*const functions[])(struct job *) = {
        add_node, add_drive, replace_drive, drain_node, drain_drive, move_node, move_drive};
    uint32_t m = run->shape->parity_pieces;
    struct victims hurt = {0};
    struct job job = {.run = run, .node = victims_pick_node(run, &hurt)};
    job.drive = victims_pick_drive(run, job.node);
    job.neighbour = victims_pick_node(run, &hurt);
    job.function = RUN_PICK(run, functions);
    bool grows = job.function == add_node || job.function == add_drive;
    struct ballast *ballast = NULL;
    if (grows && rack_drive_count(run->rack) <= BALLAST_DRIVES_MAX && run_one_in(run, 2)) {
        ballast = ballast_load(run->rack, BALLAST_FREE_CHUNKS);
    }

    struct victims victims = victims_pick(run, run_below(run, m - 1), true, &hurt);
    struct fiber_group work = {0};
    pace_stir(run);
    fiber_group_spawn(&work, do_job, &job);
    fiber_sleep(run_any_scale(run, run->shape->failure_timeout));
    if (run_one_in(run, 2)) {
        victims_add(&victims, job.neighbour);
    }
    harm_nodes(run, &victims);
    pace_endure(run);
    harm_mend(run);
    fiber_group_wait(&work);
    harm_await_starts(run);
    finish_job(&job);
    if (ballast != NULL) {
        harm_settle(run);
        pace_linger(run);
        ballast_drop(ballast);
    }
    if (run_one_in(run, 3)) {
        harm_settle(run);
        oracle_test_claim(run, m, (struct victims){0});
    }
}
