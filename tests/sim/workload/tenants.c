#include "tests/sim/workload/tenants.h"

#include "base/memory.h"
#include "tests/sim/workload/arena.h"
#include "tests/sim/workload/client.h"
#include "tests/sim/workload/crowd.h"
#include "tests/sim/workload/crumbs.h"
#include "tests/sim/workload/pace.h"

#define ARENAS_MAX 5
#define FLOOD_CAPACITY_MAX (450 * MIB) // larger racks take too long to write through
#define FLOOD_PASSES 2

struct tenants {
    struct arena *arenas[ARENAS_MAX];
    size_t arena_count;
    struct crowd *crowd; // may be NULL
    struct fiber_group busy;
};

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

static void set_to_work(struct tenants *tenants, fiber_function for_arena, fiber_function for_crowd)
{
    for (size_t i = 0; i < tenants->arena_count; i++) {
        fiber_group_spawn(&tenants->busy, for_arena, tenants->arenas[i]);
    }
    if (tenants->crowd != NULL) {
        fiber_group_spawn(&tenants->busy, for_crowd, tenants->crowd);
    }
}

void tenants_move_in(struct run *run)
{
    struct tenants *tenants = MEMORY_NEW(struct tenants);
    struct survey survey = {0};
    rack_call(run->rack, 1, 0, take_survey, &survey);
    run->root = survey.root;
    run->tenants = tenants;
    run->permits = UINT64_MAX;
    bool floods =
        run->is_long && survey.space.total_bytes <= FLOOD_CAPACITY_MAX && run_one_in(run, 4);

    tenants->arena_count = run_between(run, 2, run->is_long ? ARENAS_MAX : 3);
    for (size_t i = 0; i < tenants->arena_count; i++) {
        uint64_t flood_bytes = floods && i == 0 ? FLOOD_PASSES * survey.space.total_bytes : 0;
        tenants->arenas[i] = arena_create(run, i, flood_bytes);
    }
    tenants->crowd = run_one_in(run, 2) ? crowd_create(run) : NULL;
    if (run_one_in(run, 16)) {
        fiber_group_spawn(&tenants->busy, crumbs_sweep_up, crumbs_create(run));
    }
    tenants_resume(run);
}

void tenants_stop(struct run *run)
{
    run->is_stopping = true;
    run->must_serve_since = min_u64(run->must_serve_since, clock_now());
    pace_give_permits(run, UINT64_MAX);
    fiber_group_wait(&run->tenants->busy);
}

void tenants_resume(struct run *run)
{
    run->is_stopping = false;
    run->permits = 0;
    set_to_work(run->tenants, arena_work, crowd_work);
}

void tenants_audit(struct run *run, const char *when)
{
    log_info("=== everything must compare equal %s", when);
    set_to_work(run->tenants, arena_audit, crowd_audit);
    fiber_group_wait(&run->tenants->busy);
}

void tenants_move_out(struct run *run)
{
    log_info("=== deleting everything");
    set_to_work(run->tenants, arena_remove, crowd_remove);
    fiber_group_wait(&run->tenants->busy);
}
