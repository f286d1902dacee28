// The rule of rebuilding. Each scenario ends by reading from pieces that were rebuilt or repaired.
#include "tests/sim/rack_changes.h"
#include "tests/sim/rules/lab.h"

#define FILE_BYTES (12 * MIB)

// All but the end of each stripe is dead, so its live bytes can be decoded only from dead ones.
static struct rack *begin(struct sim *sim, uint32_t node_count, struct twin *twin)
{
    struct rack *rack = rack_create(
        sim, &(struct rack_shape){.node_count = node_count, .grace_period = 2 * SECOND});
    lab_create(rack, 1, twin, "file", FILE_BYTES);
    CHECK_EQ(lab_write(rack, 1, twin, 0, FILE_BYTES), 0);
    for (uint64_t offset = 0; offset < FILE_BYTES; offset += MIB) {
        CHECK_EQ(lab_write(rack, 1, twin, offset, MIB * 3 / 4 + 100), 0);
    }
    return rack;
}

static void lose_and_heal(struct rack *rack, uint32_t node)
{
    rack_retire_node(rack, node);
    lab_await_tolerance(rack, 1, 1);
    lab_await_tolerance(rack, 1, 2);
}

static void read_without(struct rack *rack, uint32_t node, uint32_t other, struct twin *twin)
{
    sim_machine_cut_power(rack_machine(rack, node));
    sim_machine_cut_power(rack_machine(rack, other));
    lab_call(rack, 1, twin_check, twin);
}

static void rebuild_rows_that_are_mostly_dead(struct sim *sim, void *argument)
{
    struct twin twin;
    struct rack *rack = begin(sim, 7, &twin);
    lose_and_heal(rack, 7);
    read_without(rack, 5, 6, &twin);
}

TEST(a_rebuild_restores_every_piece_of_a_row_with_any_live_byte)
{
    sim_run_seeds(1, rebuild_rows_that_are_mostly_dead, NULL);
}

static void rebuild_from_a_rotten_drive(struct sim *sim, void *argument)
{
    struct twin twin;
    struct rack *rack = begin(sim, 7, &twin);
    lab_rot_data(rack, 6);
    lose_and_heal(rack, 7);
    read_without(rack, 5, 6, &twin);
}

TEST(a_rebuild_verifies_what_it_reads)
{
    sim_run_seeds(1, rebuild_from_a_rotten_drive, NULL);
}

static void scrub_two_rotten_drives(struct sim *sim, void *argument)
{
    struct twin twin;
    struct rack *rack = begin(sim, 6, &twin);
    lab_rot_data(rack, 3);
    lab_rot_data(rack, 4);
    struct scrub_totals totals = lab_scrub(rack, 1);
    CHECK(totals.repaired_blocks > 0 && totals.lost_blocks == 0);
    read_without(rack, 5, 6, &twin);
}

TEST(checksums_cover_parity_and_dead_blocks)
{
    sim_run_seeds(1, scrub_two_rotten_drives, NULL);
}
