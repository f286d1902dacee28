// The writing side of a shard's journal.
//
// Transactions have consecutive sequence numbers, and become durable in that order, on m+1 drives
// of the shard's journal set. One batch is in flight at a time, and all that arrives meanwhile
// shares the next. So a valid batch proves that the one before it was acknowledged.
//
// When a write fails, the segment is sealed at its acknowledged length, and the batch goes to a new
// one, whose head records the seal. The journal tries for as long as it takes; it ends only when it
// is stopped or fenced.
#pragma once

#include "fs/shard/store/batch.h"

#define JOURNAL_TRANSACTION_MAX (BATCH_BYTES_MAX / 2)

struct journal;

// Nothing is written before the first journal_checkpoint().
struct journal *journal_create(struct segment_owner *owner, uint64_t last_sequence);

// Fails all who wait, and all later waits.
void journal_stop(struct journal *journal);
void journal_destroy(struct journal *journal);

// Adds the next transaction, and returns room that the caller fills before it blocks. Unless
// someone waits for it, it lingers a few milliseconds, in the hope of sharing a write.
struct wire_writer journal_append(struct journal *journal, size_t size);

uint64_t journal_last_sequence(const struct journal *journal);

// The bytes that have been written since the journal was created.
uint64_t journal_written_bytes(const struct journal *journal);

// Whether so much is waiting that appends should stop until some is durable.
bool journal_is_congested(const struct journal *journal);

// Waits until `sequence` is durable. Fails with -ESTALE if it never will be through this owner, and
// with -EHOSTDOWN at the monotonic `deadline`.
int journal_wait(struct journal *journal, uint64_t sequence, uint64_t deadline);

// Stores a manifest that covers all up to `sequence`, which is durable, and frees the segments that
// it makes needless. Takes over the slice. One call at a time; it fails as journal_wait() does.
int journal_checkpoint(struct journal *journal, uint64_t sequence, struct slice manifest,
                       uint64_t deadline);

// Why the journal cannot write at present, as from segment_create(), or 0.
int journal_trouble(const struct journal *journal);
