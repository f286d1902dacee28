// The rule of rebuilding. Each scenario ends by reading from pieces that were rebuilt or repaired.
#include "base/sync.h"
#include "fs/shard/protocol.h"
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

struct scribe {
    struct rack *rack;
    struct twin twin;
    bool stops;
};

static void scribble(void *argument)
{
    struct scribe *scribe = argument;
    while (!scribe->stops) {
        CHECK_EQ(lab_write(scribe->rack, 1, &scribe->twin, 0, 1), 0);
    }
}

// The copies of a journal are not compared, so none that is older than the scrub may be left.
static void scrub_a_busy_shard(struct sim *sim, void *argument)
{
    struct rack_shape shape = {.memory_bytes = 64 * MIB, .drive_bytes = 4 * GIB};
    struct scribe scribe = {.rack = rack_create(sim, &shape)};
    struct fiber_group writing = {0};
    struct lab_chunks journal = {0};

    lab_create(scribe.rack, 1, &scribe.twin, "file", 1);
    fiber_group_spawn(&writing, scribble, &scribe);
    lab_scrub(scribe.rack, 1);
    scribe.stops = true;
    fiber_group_wait(&writing);
    for (uint32_t drive = 1; drive <= rack_drive_count(scribe.rack); drive++) {
        lab_list(scribe.rack, drive, inode_shard(scribe.twin.file.inode), CHUNK_CLASS_JOURNAL,
                 &journal);
    }
    CHECK(journal.count > 0);
    for (size_t i = 0; i < journal.count; i++) {
        CHECK((uint32_t)journal.chunks[i].address.name.segment != 1);
    }
}

TEST(a_scrub_leaves_nothing_of_the_old_journal_while_changes_go_on)
{
    sim_run_seeds(2, scrub_a_busy_shard, NULL);
}
