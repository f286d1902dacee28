// The mover: copies live data into new stripes, and swaps it in wherever it has not changed.
//
// Packing and compaction are policies over it. They fill a batch with ranges of files, all either
// inline or from one sealed segment, and run it. Files keep changing meanwhile, and are not locked.
#pragma once

#include "fs/shard/operation.h"

// With the extents that they replace, this many fit in one transaction.
#define MOVE_ADDITIONS_MAX 256

struct move_range {
    struct fs_handle file;
    uint64_t offset;
    size_t length;
    size_t position; // in the batch's data, at the start of a block
};

// Zero it, and set `source`.
struct move_batch {
    uint64_t source; // the segment, or 0 for inline data
    struct slice data;
    size_t size;
    size_t additions;
    size_t range_count;
    struct move_range ranges[MOVE_ADDITIONS_MAX];
};

// Returns room for a range's bytes, or NULL if the batch is full. An empty one takes any extent.
uint8_t *move_batch_add(struct move_batch *batch, struct fs_handle file, uint64_t offset,
                        size_t length);

// Empties the batch, and releases its memory.
void move_batch_clear(struct move_batch *batch);

// Moves the batch, and clears it. After a failure, part of it may have moved.
int move_batch_run(struct move_batch *batch, struct shard *shard);
