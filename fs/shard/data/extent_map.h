// The extents of a file, in the tree. They never overlap, and a gap between them is a hole.
// Every change keeps the segments' counts of live blocks exact.
#pragma once

#include "fs/shard/data/extent.h"
#include "fs/shard/operation.h"

// The extents that overlap a range, whole and in order.
struct extent_scan {
    struct operation *operation;
    uint64_t to;
    struct scan scan;
};

void extent_scan_begin(struct extent_scan *scan, struct operation *operation, struct fs_handle file,
                       uint64_t from, uint64_t to);
bool extent_scan_next(struct extent_scan *scan, struct extent *extent);

// Decodes a record of the tree, if it is an extent.
bool extent_map_parse(const struct record *record, struct fs_handle *file, struct extent *extent);

// Finds the extent that ends at exactly this offset.
bool extent_map_find_ending(struct operation *operation, struct fs_handle file, uint64_t end,
                            struct extent *extent);

// Makes [from, to) a hole, and returns how many bytes were there.
uint64_t extent_map_remove(struct operation *operation, struct fs_handle file, uint64_t from,
                           uint64_t to);

// Removes as much from `*from` on as suits one transaction, moves that on, and adds to `*removed`.
// Returns whether nothing is left.
bool extent_map_remove_tail(struct operation *operation, struct fs_handle file, uint64_t *from,
                            uint64_t *removed);

// These fill a hole.
void extent_map_add_inline(struct operation *operation, struct fs_handle file, uint64_t offset,
                           struct bytes data);

// The range's bytes begin at `position` in the stripe's data.
void extent_map_add_placed(struct operation *operation, struct fs_handle file, uint64_t offset,
                           size_t length, const struct placed_stripe *stripe, size_t position);
