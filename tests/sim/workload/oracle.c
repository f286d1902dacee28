#include "tests/sim/workload/oracle.h"

#include <inttypes.h>

#include "base/memory.h"
#include "fs/client/check.h"
#include "tests/sim/rack_changes.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/tenants.h"

#define PATIENCE (120 * SECOND)

uint32_t oracle_await(struct run *run, const char *what, oracle_condition condition,
                      const void *argument)
{
    uint64_t deadline = clock_now() + PATIENCE;
    struct cluster_status status = {0};
    for (;; fiber_sleep(run->shape->failure_timeout / 10)) {
        if (rack_status(run->rack, rack_pick_node(run->rack), &status)) {
            bool holds = status.leader != 0 && condition(&status, argument);
            cluster_status_release(&status);
            if (holds) {
                return status.failures_tolerated;
            }
        }
        if (clock_now() > deadline) {
            sim_fail("no sign of %s: the cluster tolerates %u failures, and is waiting for %s; %s",
                     what, status.failures_tolerated, status.waiting_for, status.scrub.waiting_for);
        }
    }
}

void oracle_test_claim(struct run *run, uint32_t claim, struct victims hurt)
{
    log_info("=== the status claims that %u more domains can fail", claim);
    harm_cut_power(run, claim, &hurt);
    tenants_stop(run);
    tenants_audit(run, "with those domains off");
    tenants_resume(run);
    harm_mend(run);
    run_note(run, FEAT_CLAIM_TESTED);
}

static bool has_scrubbed(const struct cluster_status *status, const void *argument)
{
    const uint64_t *round = argument;
    const struct cluster_map *map = status->map;
    if (map->scrub_totals.lost_blocks > 0) {
        sim_fail("a scrub found %" PRIu64 " blocks beyond repair", map->scrub_totals.lost_blocks);
    }
    return map->scrub_round > *round || (map->scrub_round == *round && map->scrub_finished_at != 0);
}

void oracle_scrub(struct run *run)
{
    struct cluster_map *map = NULL;
    if (rack_change(run->rack, (struct cluster_change){.type = CLUSTER_START_SCRUB}, &map) != 0) {
        sim_fail("the cluster refuses to scrub");
    }
    oracle_await(run, "the scrub's end", has_scrubbed, &map->scrub_round);
    map_free(map);
    run_note(run, FEAT_SCRUB);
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

void oracle_check_namespace(struct run *run)
{
    log_info("=== the namespace must be sound");
    if (!rack_call(run->rack, rack_pick_node(run->rack), 0, run_fs_check, NULL)) {
        sim_fail("a node went down during the check of the namespace");
    }
}
