#include "nvme/exam.h"

#include <string.h>

#include "base/random.h"
#include "base/sync.h"

#define SCRATCH_OFFSET (LAYOUT_PARTITION_OFFSET / 2)
#define READS 16
#define WRITES 16
#define FAILURES_MAX 3

struct trial {
    const struct drive *drive;
    uint32_t index;
    int result; // -EBADMSG for a write that did not stay
};

static int read_any_block(const struct drive *drive)
{
    uint64_t index = random_below(random_of_core(), drive->label.layout.drive_bytes / BLOCK_BYTES);
    struct slice block = slice_allocate(BLOCK_BYTES);
    int result = block_read(drive->device, index * BLOCK_BYTES, block);
    slice_release(&block);
    return result;
}

static int write_scratch(const struct drive *drive, uint32_t index, bool reads_back)
{
    uint64_t offset = SCRATCH_OFFSET + (uint64_t)index * BLOCK_BYTES;
    uint64_t stamp = random_next(random_of_core());
    struct slice written = slice_allocate(BLOCK_BYTES);
    memset(written.data, 0, written.size);
    memcpy(written.data, &stamp, sizeof stamp);

    int result = block_write_slice(drive->device, offset, written);
    if (result == 0 && reads_back) {
        struct slice found = slice_allocate(BLOCK_BYTES);
        result = block_read(drive->device, offset, found);
        if (result == 0 && memcmp(found.data, written.data, BLOCK_BYTES) != 0) {
            result = -EBADMSG;
        }
        slice_release(&found);
    }
    slice_release(&written);
    return result;
}

static void run_trial(void *argument)
{
    struct trial *trial = argument;
    trial->result = trial->index < WRITES ? write_scratch(trial->drive, trial->index, true)
                                          : read_any_block(trial->drive);
}

int exam_run(const struct drive *drive, struct error *error)
{
    struct trial trials[WRITES + READS];
    for (uint32_t i = 0; i < ARRAY_LENGTH(trials); i++) {
        trials[i] = (struct trial){.drive = drive, .index = i};
    }
    fiber_for_each(run_trial, trials, ARRAY_LENGTH(trials), sizeof trials[0]);

    unsigned failures = 0;
    int cause = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(trials); i++) {
        if (trials[i].result != 0) {
            failures++;
            cause = trials[i].result;
        }
    }
    if (failures <= FAILURES_MAX) {
        return 0;
    }
    if (cause == -ENODEV || cause == -ENXIO) {
        return error_set(error, -ENODEV, "has vanished");
    }
    return error_set(error, -EIO, "failed %u of %d test reads and writes: %s", failures,
                     WRITES + READS, cause == -EBADMSG ? "it loses writes" : strerror(-cause));
}

int exam_touch(const struct drive *drive, bool writes)
{
    return writes ? write_scratch(drive, 0, false) : read_any_block(drive);
}
