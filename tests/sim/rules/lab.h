// What the scenarios of the rules share. Call everything from the driver's fibers.
#pragma once

#include "ec/chunk.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

#define LAB_CHUNKS_MAX 256

struct lab_chunks {
    size_t count;
    struct chunk chunks[LAB_CHUNKS_MAX];
};

// Runs the function on the node's first core, which must stay up.
void lab_call(struct rack *rack, uint32_t node, rack_function function, void *argument);

// The node's own map, until the driver next blocks.
const struct cluster_map *lab_map(struct rack *rack, uint32_t node);

// The node that owns the file's shard, and the `index`th of the others.
uint32_t lab_owner_of(struct rack *rack, struct fs_handle file);
uint32_t lab_bystander(struct rack *rack, struct fs_handle file, uint32_t index);

// Crashes the node and starts it again, and waits for the cluster's health.
void lab_restart(struct rack *rack, uint32_t node);

// Appends a shard's chunks of one class on one drive.
void lab_list(struct rack *rack, uint32_t drive, uint32_t shard, enum chunk_class class,
              struct lab_chunks *found);

// Where a block of the chunk lies on its drive.
uint64_t lab_offset(struct rack *rack, struct chunk chunk, uint32_t block);

// Flips a bit in every block of the drive's chunks of data.
void lab_rot_data(struct rack *rack, uint32_t drive);

// Waits until `failures_tolerated` is this, as the node hears it from a leader.
void lab_await_tolerance(struct rack *rack, uint32_t node, uint32_t tolerance);

// Runs a round of scrubbing.
struct scrub_totals lab_scrub(struct rack *rack, uint32_t node);

// These work through the node, as their namesakes in tests/sim/fs/files.h do. A write may have any
// size, and stops at its first error.
void lab_create(struct rack *rack, uint32_t node, struct twin *twin, const char *name,
                uint64_t capacity);
int lab_write(struct rack *rack, uint32_t node, struct twin *twin, uint64_t offset, uint64_t size);
void lab_truncate(struct rack *rack, uint32_t node, struct twin *twin, uint64_t size);
