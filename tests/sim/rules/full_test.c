// The rule of a full cluster.
#include "tests/sim/ballast.h"
#include "tests/sim/rules/lab.h"

#define FILE_BYTES (16 * MIB)

static struct rack *begin(struct sim *sim, struct twin *twin, uint64_t dead_bytes_per_mib)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){.drive_bytes = 200 * MIB});
    lab_create(rack, 1, twin, "file", 4 * FILE_BYTES);
    CHECK_EQ(lab_write(rack, 1, twin, 0, FILE_BYTES), 0);
    for (uint64_t offset = 0; offset < FILE_BYTES; offset += MIB) {
        CHECK_EQ(lab_write(rack, 1, twin, offset, dead_bytes_per_mib), 0);
    }
    return rack;
}

static void restart_when_full(struct sim *sim, void *argument)
{
    struct twin twin;
    struct rack *rack = begin(sim, &twin, 0);

    // The takeovers' checkpoints will take some of the room that the file gives back.
    ballast_load(rack, 8);
    CHECK_EQ(lab_write(rack, 1, &twin, FILE_BYTES, 3 * FILE_BYTES), -ENOSPC);
    ballast_load(rack, 0);
    for (uint32_t node = 1; node <= rack_node_count(rack); node++) {
        sim_machine_cut_power(rack_machine(rack, node));
    }
    rack_start_all(rack);
    lab_call(rack, 1, twin_check, &twin);
    lab_truncate(rack, 1, &twin, 0);
    CHECK_EQ(lab_write(rack, 1, &twin, 0, MIB), 0);
}

TEST(a_full_cluster_has_room_to_take_over_and_to_delete)
{
    sim_run_seeds(1, restart_when_full, NULL);
}

static void compact_when_full(struct sim *sim, void *argument)
{
    struct twin twin;
    struct rack *rack = begin(sim, &twin, MIB * 3 / 4);

    ballast_load(rack, 0);
    fiber_sleep(5 * SECOND);
    CHECK_EQ(lab_write(rack, 1, &twin, FILE_BYTES, 5 * MIB), 0);
    lab_call(rack, 1, twin_check, &twin);
}

TEST(a_full_cluster_has_room_to_compact)
{
    sim_run_seeds(1, compact_when_full, NULL);
}

// Three quarters of a 4+2 segment take as much room at 2+2 as all of it does now.
static void fill_while_narrow(struct sim *sim, void *argument)
{
    struct twin twin;
    struct rack *rack = begin(sim, &twin, MIB / 4);
    uint32_t lost[] = {lab_bystander(rack, twin.file, 0), lab_bystander(rack, twin.file, 1)};

    for (size_t i = 0; i < ARRAY_LENGTH(lost); i++) {
        sim_machine_cut_power(rack_machine(rack, lost[i]));
    }
    fiber_sleep(3 * SECOND);
    ballast_load(rack, 4);
    fiber_sleep(5 * SECOND);

    // The last segment of the overwrites may be nearly empty.
    CHECK(sim_count(sim, COUNTER_COMPACTIONS) <= 1);
    rack_start_all(rack);
    rack_wait_until_healthy(rack);
    lab_call(rack, 1, twin_check, &twin);
}

TEST(compaction_runs_only_when_it_gains_space)
{
    sim_run_seeds(1, fill_while_narrow, NULL);
}

// Five domains are enough for the voters and the journals, so only the data is short of one.
static void lose_a_domain_with_none_to_spare(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){.grace_period = SECOND});
    struct cluster_status status;
    struct twin twin;

    lab_create(rack, 1, &twin, "file", 4 * MIB);
    CHECK_EQ(lab_write(rack, 1, &twin, 0, 4 * MIB), 0);
    sim_machine_cut_power(rack_machine(rack, 6));
    fiber_sleep(15 * SECOND);
    CHECK(rack_status(rack, 1, &status));
    CHECK_EQ(status.failures_tolerated, 1);
    CHECK(status.rebuild.stranded_bytes > 0);
    cluster_status_release(&status);
}

TEST(with_no_spare_domain_the_status_says_that_data_stays_degraded)
{
    sim_run_seeds(1, lose_a_domain_with_none_to_spare, NULL);
}
