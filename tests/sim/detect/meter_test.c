#include "nvme/meter.h"

#include "base/sync.h"
#include "nvme/pace.h"
#include "tests/sim/world/sim.h"
#include "tests/support/test.h"

#define READERS 500

// A device whose reads wait until they are let go.
struct gate {
    struct block_device device;
    struct meter *meter;
    bool is_open;
    struct waitlist opened;
    uint32_t entered;
    uint32_t succeeded;
    uint32_t refused;
};

static int wait_at_gate(struct block_device *device, uint64_t offset, struct slice into)
{
    struct gate *gate = CONTAINER_OF(device, struct gate, device);
    gate->entered++;
    while (!gate->is_open) {
        waitlist_wait(&gate->opened);
    }
    return 0;
}

static void read_block(void *argument)
{
    struct gate *gate = argument;
    struct slice block = slice_allocate(BLOCK_BYTES);
    int result = block_read(meter_device(gate->meter), 0, block);
    gate->succeeded += result == 0;
    gate->refused += result == -ENODEV;
    slice_release(&block);
}

static void pile_up(struct sim *sim, void *shuts)
{
    static const struct block_operations operations = {.read = wait_at_gate};
    struct core *core = core_current();
    struct gate gate = {.device.operations = &operations};
    gate.meter = meter_create(&gate.device, &core, 1, MILLISECOND);
    struct fiber_group readers = {0};
    for (int i = 0; i < READERS; i++) {
        fiber_group_spawn(&readers, read_block, &gate);
    }
    fiber_sleep(SECOND);
    CHECK_EQ(gate.entered, METER_DEPTH);
    CHECK_EQ(meter_count_stall(gate.meter), 1);
    CHECK_EQ(meter_count_stall(gate.meter), 2);

    if (shuts != NULL) {
        meter_shut(gate.meter);
        read_block(&gate);
        fiber_sleep(SECOND);
        CHECK_EQ(gate.refused, READERS - METER_DEPTH + 1);
        CHECK(!meter_is_idle(gate.meter));
    }
    gate.is_open = true;
    waitlist_wake_all(&gate.opened);
    fiber_group_wait(&readers);
    CHECK_EQ(gate.succeeded, shuts != NULL ? METER_DEPTH : READERS);
    CHECK_EQ(meter_read(gate.meter).units, gate.succeeded);
    CHECK(meter_is_idle(gate.meter));
    CHECK_EQ(meter_count_stall(gate.meter), 0);
}

TEST(io_past_the_depth_waits_its_turn)
{
    sim_run_seeds(1, pile_up, NULL);
}

TEST(shutting_fails_what_waits_and_keeps_what_is_in_flight)
{
    sim_run_seeds(1, pile_up, &(bool){true});
}

// Runs three periods in which a drive takes 64 ms for each request, and its peer 1 ms.
static bool is_accused(uint64_t requests, uint64_t peer_requests)
{
    struct pace paces[2] = {0};
    struct meter_reading readings[2] = {0};
    for (int period = 0; period < 3; period++) {
        readings[0].units = readings[0].latencies[7] += requests;
        readings[1].units = readings[1].latencies[1] += peer_requests;
        pace_measure(&paces[0], &readings[0]);
        pace_measure(&paces[1], &readings[1]);
        CHECK(!paces[0].is_slow);
        pace_judge(&paces[0], (const struct pace *[]){&paces[0], &paces[1]}, 2);
    }
    return paces[0].is_slow;
}

TEST(a_drive_that_does_far_more_than_its_peers_is_busy_and_not_slow)
{
    CHECK(is_accused(50, 1));
    CHECK(is_accused(5000, 5000));
    CHECK(!is_accused(5000, 100));
}
