// The unit of journal writes: whole blocks, with a header and a checksum that fit one place only.
//
// The first batch of a journal segment is its head. All others hold transactions.
#pragma once

#include "ec/segment.h"

#define BATCH_HEADER_BYTES 24
#define BATCH_BYTES_MAX (512 * KIB) // half of the smallest chunk; a head may be larger

struct batch {
    uint64_t first_sequence;
    struct wire_reader body; // transactions, each a blob of records
    uint32_t block_count;
};

// Where a batch lies. The cluster's secret is part of it, so that a user's data, left in a reused
// slot, cannot pass for a batch.
struct batch_place {
    const struct cluster_map *map;
    uint32_t shard;
    uint64_t segment;
    uint32_t block;
};

// Fills in the header and the padding around a body that is already in `blocks`.
void batch_seal(struct slice blocks, size_t body_bytes, uint64_t first_sequence,
                struct batch_place place);

// How many blocks the batch that begins with this block claims to have, or 0 if it is not one.
uint32_t batch_peek(const uint8_t *block);

// `bytes` holds as many blocks as batch_peek() said. Even a batch that fails its checksum gets the
// first sequence that its header claims.
bool batch_open(const uint8_t *bytes, struct batch_place place, struct batch *batch);

// A journal segment that takes no more batches. Blocks past its length do not exist.
struct sealed_segment {
    struct segment segment;
    uint32_t block_count;
    uint64_t last_sequence;
};

// All that a takeover needs: a checkpoint, and the earlier segments that hold what followed it.
struct journal_head {
    uint64_t checkpoint_sequence;
    struct slice manifest;
    struct sealed_segment *sealed; // oldest first
    size_t sealed_count;
};

size_t journal_head_size_max(const struct journal_head *head);
void journal_head_encode(struct wire_writer *writer, const struct journal_head *head);

// Destroy the head afterwards, even if the reader has failed.
void journal_head_decode(struct wire_reader *reader, struct journal_head *head);
void journal_head_destroy(struct journal_head *head);
