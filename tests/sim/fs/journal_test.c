// The journal on drives that take its heads, but not its batches.
#include "base/sync.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

#define NODES 6
#define WRITE_BYTES (3 * BLOCK_BYTES)

struct choosy_drives {
    struct block_operations operations;
    const struct block_operations *sound;
};

static int write_if_small(struct block_device *device, uint64_t offset,
                          const struct payload *payload)
{
    const struct choosy_drives *drives =
        CONTAINER_OF(device->operations, struct choosy_drives, operations);

    // Only the batch with the test's write has this size.
    bool is_batch = payload->size == WRITE_BYTES + BLOCK_BYTES;
    return is_batch ? -ETIMEDOUT : drives->sound->write(device, offset, payload);
}

static void set_operations(struct rack *rack, const struct block_operations *operations)
{
    for (uint32_t drive = 1; drive <= NODES; drive++) {
        sim_drive_device(rack_drive(rack, drive))->operations = operations;
    }
}

static void create_file(struct node_core *core, void *twin)
{
    twin_create(core, twin, "file", MIB);
}

static void write_file(struct node_core *core, void *twin)
{
    CHECK_EQ(twin_write(core, twin, 0, WRITE_BYTES), 0);
}

struct writer {
    struct rack *rack;
    struct twin twin;
};

static void run_writer(void *argument)
{
    struct writer *writer = argument;

    CHECK(rack_call(writer->rack, 1, 0, write_file, &writer->twin));
}

static void fail_batches(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    const struct block_operations *sound = sim_drive_device(rack_drive(rack, 1))->operations;
    struct choosy_drives drives = {*sound, sound};
    struct writer writer = {.rack = rack};
    struct fiber_group writing = {0};

    CHECK(rack_call(rack, 1, 0, create_file, &writer.twin));
    fiber_sleep(SECOND);
    uint64_t chunks = rack_count_chunks(rack, CHUNK_CLASS_JOURNAL);

    drives.operations.write = write_if_small;
    set_operations(rack, &drives.operations);
    fiber_group_spawn(&writing, run_writer, &writer);
    fiber_sleep(2 * SECOND);
    CHECK_EQ(writing.running, 1);
    CHECK(rack_count_chunks(rack, CHUNK_CLASS_JOURNAL) <= chunks + 12);

    set_operations(rack, sound);
    fiber_group_wait(&writing);
    for (uint32_t node = 1; node <= NODES; node++) {
        sim_machine_cut_power(rack_machine(rack, node));
    }
    rack_start_all(rack);
    CHECK(rack_call(rack, 2, 0, twin_check, &writer.twin));
}

TEST(a_batch_that_keeps_failing_does_not_fill_the_drives_with_empty_segments)
{
    sim_run_seeds(3, fail_batches, NULL);
}
