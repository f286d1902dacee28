// A block device in front of another, which counts and times its I/O and can shut it off.
//
// Each core has its own counters, so I/O takes no lock and stays on its core. A core has at most
// METER_DEPTH units in flight on one drive, and the rest wait their turn. So a drive that hangs
// holds a bounded share of the core's commands and memory.
//
// I/O that has reached the drive is never abandoned. Its caller goes on holding what it holds, such
// as a slot's pin or a fence's pass, until the drive has answered.
#pragma once

#include "base/core.h"
#include "nvme/block.h"

// A read or write costs one unit for each METER_UNIT_BYTES or part of it.
#define METER_UNIT_BYTES (128 * KIB)
#define METER_DEPTH 128

// Class c counts latencies below `resolution << c` that no lower class does. The last has no bound.
#define METER_CLASSES 12

struct meter;

// Totals since the meter was made.
struct meter_reading {
    uint64_t latencies[METER_CLASSES]; // of I/O that succeeded
    uint64_t units;                    // likewise
    uint64_t errors;
};

// `cores` are all of the node's, by index. The array must outlive the meter, which is never freed.
struct meter *meter_create(struct block_device *device, struct core *const *cores,
                           uint32_t core_count, uint64_t resolution);

// While the meter is shut, I/O on this fails at once with -ENODEV.
struct block_device *meter_device(struct meter *meter);

// The rest is for the one core that watches the drive.

// Shutting also fails the I/O that waits for its turn. Neither blocks.
void meter_shut(struct meter *meter);
void meter_open(struct meter *meter);

// Puts the same drive, attached anew, behind a meter that is shut and idle.
void meter_replace_device(struct meter *meter, struct block_device *device);

struct meter_reading meter_read(const struct meter *meter);

// Whether no I/O is in flight. A meter that is shut and idle stays so.
bool meter_is_idle(const struct meter *meter);

// Returns for how many calls in a row some I/O has been in flight. It counts calls and not time, so
// that a pause of the node is not taken for a hang. For the same reason it waits, once that is more
// than one, until the I/O's core shows that it runs.
uint32_t meter_count_stall(struct meter *meter);
