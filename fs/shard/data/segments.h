// What the tree holds about the segments of file data:
//
//   the segment   where its chunks are, and how many of its blocks extents refer to;
//   its use       an index by how full it is, so that finding garbage takes no memory and no scan;
//   its stripes   the checksum of every block, parity and dead ones too, for as long as it lasts;
//   its writers   which file range each write was for, so that the mover can find what is live.
#pragma once

#include "fs/shard/data/extent.h"
#include "fs/shard/operation.h"

// A segment's use is the share of its blocks that are live, in so many steps, rounded up.
#define SEGMENT_USE_FULL 32

struct segment_record {
    struct segment segment;
    uint64_t live_blocks;
};

struct writer {
    struct fs_handle file;
    uint64_t offset;
    uint32_t length;
};

bool segments_find(struct operation *operation, uint64_t id, struct segment_record *record);

// For a segment that an extent names, so that its absence is damage.
bool segments_load(struct operation *operation, uint64_t id, struct segment_record *record);

void segments_add(struct operation *operation, const struct segment *segment);

// Deletes a segment that has nothing live. Its stripes and writers must be gone already.
void segments_delete(struct operation *operation, uint64_t id);

// It does nothing for segment 0.
void segments_add_live(struct operation *operation, uint64_t id, int64_t blocks);

void segments_add_stripe(struct operation *operation, const struct placed_stripe *stripe);
void segments_add_writer(struct operation *operation, const struct placed_stripe *stripe,
                         size_t position, const struct writer *writer);

// Decodes a record of KEYS_STRIPE, past its version, if it is a stripe.
bool segments_parse_stripe(struct bytes key, struct wire_reader *value,
                           struct placed_stripe *stripe);

// Decodes a record of KEYS_STRIPE, past its version, if it is a writer.
bool segments_parse_writer(struct bytes key, struct wire_reader *value, struct writer *writer);
