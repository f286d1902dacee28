// A blob is a long run of blocks, written once from start to end into segments of its own.
//
// A block's number does not depend on where it lands, so a writer can refer to blocks that are not
// on drives yet, and a failed stripe simply goes to another segment. Readers bring the checksums.
#pragma once

#include "ec/segment.h"

struct blob_part {
    uint64_t first_block;
    struct segment segment;
};

// A zeroed blob is empty.
struct blob {
    uint64_t block_count;
    size_t part_count;
    struct blob_part *parts;
};

// Zero it, and set `owner`. Its segments are of CHUNK_CLASS_TREE, and stay held.
struct blob_writer {
    struct segment_owner *owner;
    struct blob blob;
    struct payload pending;
    uint32_t next_row;
    bool last_part_is_open;
};

// The number that the next block appended will have.
uint64_t blob_writer_position(const struct blob_writer *writer);

// Takes over whole blocks. It may block to write earlier ones, and fails as segment_create() does.
int blob_writer_append(struct blob_writer *writer, struct slice blocks);

// Makes all durable, and moves the result to `blob`.
int blob_writer_finish(struct blob_writer *writer, struct blob *blob);

// Frees what a writer has written. Call it after any failure.
void blob_writer_abandon(struct blob_writer *writer);

// Fails as stripe_read() does, or with -EIO for blocks that the blob does not have.
int blob_read(struct ec *ec, const struct blob *blob, uint64_t first_block, size_t block_count,
              const uint32_t *checksums, struct slice *blocks);

// The rows that a part has.
uint32_t blob_part_rows(const struct blob *blob, size_t part);

void blob_encode(struct wire_writer *writer, const struct blob *blob);

// Destroy the blob afterwards, even if the reader has failed.
void blob_decode(struct wire_reader *reader, struct blob *blob);

// Holds the segments of a blob from an earlier epoch.
void blob_hold(struct segment_owner *owner, const struct blob *blob);

// Frees the blob's segments.
void blob_free(struct segment_owner *owner, const struct blob *blob);

// Frees the blob's memory.
void blob_destroy(struct blob *blob);
