// Segments: k+m chunks in different failure domains, which belong to one shard.
//
//              piece 0    piece 1   ...  piece k-1    parity 0  ...  parity m-1
//     row 0    [block]    [block]        [block]      [block]        [block]
//     row 1    [block]    [block]        [block]      [block]        [block]
//
// Rows are written whole and once (ec/stripe.h). Each segment has its own k: with domains down it
// is smaller than the cluster's, and m never is.
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "ec/chunk.h"
#include "ec/code.h"

#define SEGMENT_ENCODED_MAX (16 + 10 * CODE_PIECES_MAX)

struct segment {
    uint64_t id; // the epoch that made it, above a count within that epoch
    uint32_t shard;
    uint8_t data_pieces;
    uint8_t parity_pieces;
    struct {
        uint32_t drive;
        uint32_t slot;
        uint16_t copy;
    } pieces[CODE_PIECES_MAX];
};

static inline uint32_t segment_epoch(uint64_t id)
{
    return (uint32_t)(id >> 32);
}

static inline uint32_t segment_width(const struct segment *segment)
{
    return (uint32_t)segment->data_pieces + segment->parity_pieces;
}

struct chunk segment_chunk(const struct segment *segment, uint32_t piece);

// Whether the chunk is that piece of the segment, and not a copy that has been replaced.
bool segment_has_chunk(const struct segment *segment, struct chunk chunk);
void segment_set_chunk(struct segment *segment, struct chunk chunk);

void segment_encode(struct wire_writer *writer, const struct segment *segment);

// An impossible shape fails the reader.
void segment_decode(struct wire_reader *reader, struct segment *segment);

// A shard's right to make and free segments, during one epoch.
//
// A chunk whose creation or freeing fails is left behind as an orphan, for a sweep to find. So that
// a sweep can tell orphans from segments in the making, a new segment is held until it is freed, or
// until the shard has a record of it and lets go.
struct segment_owner {
    struct ec *ec;
    uint32_t shard;
    uint32_t epoch;
    uint32_t created;
    struct table held;
    struct list held_list; // of struct held_segment
    struct table littered; // drives that may hold orphans
    bool fenced;           // a drive has seen a later epoch, so nothing more will work
};

struct held_segment {
    struct list_link link;
    struct table_link indexed;
    struct segment segment; // its drives are right, but its slots may not be known yet
    enum chunk_class class;
};

void segment_owner_let_go_of_all(struct segment_owner *owner);
void segment_owner_destroy(struct segment_owner *owner);

// Makes a segment whose k is as large as the cluster allows, up to `data_pieces_max`. One of
// CHUNK_CLASS_JOURNAL lies in the shard's journal set. Fails with -ENOSPC, -EHOSTDOWN or -ESTALE.
int segment_create(struct segment_owner *owner, enum chunk_class class, uint32_t data_pieces_max,
                   struct segment *segment);

// Frees the chunks that can be reached, and lets go of the segment.
void segment_free(struct segment_owner *owner, const struct segment *segment);

// Frees one chunk, or leaves it to a sweep.
void segment_free_chunk(struct segment_owner *owner, struct chunk chunk);

// Creates one chunk, and sets its slot.
int segment_create_chunk(struct segment_owner *owner, enum chunk_class class, struct chunk *chunk);

// Returns false, and does nothing, if it is held already.
bool segment_hold(struct segment_owner *owner, const struct segment *segment,
                  enum chunk_class class);
void segment_let_go(struct segment_owner *owner, uint64_t id);
bool segment_is_held(const struct segment_owner *owner, uint64_t id);

void segment_owner_set_littered(struct segment_owner *owner, uint32_t drive, bool littered);
bool segment_owner_is_littered(const struct segment_owner *owner, uint32_t drive);

// Whether new rows can be expected to reach all of the segment's drives.
bool segment_is_trusted(const struct ec *ec, const struct segment *segment);
