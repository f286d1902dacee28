// A drive in sparse memory whose faults a test places exactly, for the tests of nvme/.
//
// I/O yields once before it takes effect, so that calls overlap. Several threads may share a drive
// that has no faults set.
#pragma once

#include "base/random.h"
#include "kernel_glue/reactor.h"
#include "nvme/drive.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

// A TEST whose body runs in a fiber, without the log lines of thousands of repairs.
#define DRIVE_TEST(name)                                                                           \
    static void fiber_body_##name(void *unused);                                                   \
    TEST(name)                                                                                     \
    {                                                                                              \
        reactor_set_log_level(LOG_LEVEL_ERROR + 1);                                                \
        run_fiber(fiber_body_##name, NULL);                                                        \
    }                                                                                              \
    static void fiber_body_##name(void *unused)

// What a write that was cut short or failed leaves behind.
enum tear {
    TEAR_OLD,
    TEAR_NEW,
    TEAR_GARBAGE,
    TEAR_EACH_SECTOR, // any of those, sector by sector
    TEAR_EACH_WRITE,  // any of those, write by write
    TEAR_COUNT,
};

struct memory_drive {
    struct block_device device;
    uint8_t *bytes;
    _Atomic uint64_t writes; // begun so far
    _Atomic uint64_t bytes_written;

    bool dead;           // all I/O fails, and writes in flight are torn
    uint64_t cut_at;     // the write, counted like `writes`, during which it dies; or 0
    uint64_t fail_at;    // this write and the next are torn and fail, and no others; or 0
    bool read_only;      // writes fail, and change nothing
    uint64_t unreadable; // reads that cover this byte fail; or NEVER
    uint64_t held_from;  // I/O that starts from this byte
    uint64_t held_until; // up to this one waits until the range is changed
    enum tear tear;
    struct random random;
};

struct memory_drive *memory_drive_create(uint64_t size_bytes);
void memory_drive_destroy(struct memory_drive *drive);

// Cuts the power during the Nth write from now, counted from 1.
void memory_drive_cut_power(struct memory_drive *drive, uint64_t nth, enum tear tear);

// Clears every fault.
void memory_drive_restore(struct memory_drive *drive);

// Fills the block at `offset` with garbage.
void memory_drive_rot(struct memory_drive *drive, uint64_t offset);

// An identity with 1 MiB chunks, whose uuid follows from `drive_id`.
struct drive_identity test_identity(uint32_t drive_id);

// These fail the test on an error.
struct drive test_open_drive(struct block_device *device);
struct drive test_claim_drive(struct block_device *device, uint32_t drive_id);
