#include "nvme/layout.h"
#include "tests/sim/workload/episodes.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/oracle.h"
#include "tests/sim/workload/pace.h"
#include "tests/sim/workload/tenants.h"

#define ROTTEN_BLOCKS_MAX 200

// A node with no sound copy of its identity rightly refuses to start. That is the loss of a node,
// which another episode covers, so one of the drive's three zones is spared.
static void damage_drive(struct run *run, uint32_t id)
{
    static const uint32_t permilles[] = {0, 0, 10, 100, 1000};
    struct sim_drive *drive = rack_drive(run->rack, id);
    struct layout layout = layout_plan(run->shape->drive_bytes, run->shape->chunk_bytes);
    struct sim_drive_faults faults = {.spared_bytes = layout.zone_bytes};
    faults.spared_offset = RUN_PICK(run, layout.zone_offsets);
    faults.lost_write_permille = RUN_PICK(run, permilles);
    faults.misdirected_write_permille = RUN_PICK(run, permilles) / 4;
    uint64_t rotten = run_any_scale(run, ROTTEN_BLOCKS_MAX);

    log_info("*** drive %u rots in %u places, loses %u writes in 1000 and misdirects %u", id,
             (unsigned)rotten, faults.lost_write_permille, faults.misdirected_write_permille);
    sim_drive_set_faults(drive, faults);
    for (uint64_t i = 0; i < rotten; i++) {
        int64_t offset = sim_drive_rot(drive);
        if (offset >= 0 && run_one_in(run, 8)) {
            sim_drive_spoil(drive, offset);
        }
        run_note(run, FEAT_ROTTEN_BLOCK);
    }
}

// What a node holds in memory may hide the damage until it starts again.
static void restart_some(struct run *run, const struct victims *nodes)
{
    for (uint32_t i = 0; i < nodes->count; i++) {
        if (run_one_in(run, 3)) {
            sim_machine_crash(rack_machine(run->rack, nodes->ids[i]));
            rack_start_node(run->rack, nodes->ids[i]);
        }
    }
}

void episode_damage(struct run *run)
{
    uint32_t m = run->shape->parity_pieces;
    struct victims hurt = {0};
    struct victims nodes = victims_pick(run, run_between(run, 1, m), run_one_in(run, 2), &hurt);

    pace_stir(run);
    for (uint32_t i = 0; i < nodes.count; i++) {
        struct victims drives = victims_drives_of(run, nodes.ids[i]);
        for (uint32_t j = 0; j < drives.count; j++) {
            damage_drive(run, drives.ids[j]);
        }
    }
    pace_stir(run);
    pace_drain(run);
    pace_stir(run);
    restart_some(run, &nodes);
    harm_domains(run, run_below(run, m - hurt.count + 1), &hurt);
    pace_endure(run);
    if (run_one_in(run, 4)) {
        tenants_stop(run);
        tenants_audit(run, "in spite of the damage");
        tenants_resume(run);
    }
    harm_mend(run);
    pace_drain(run);
    harm_settle(run);

    pace_stir(run);
    oracle_scrub(run);
    if (run_one_in(run, 2)) {
        harm_settle(run);
        oracle_test_claim(run, m, hurt);
    }
}
