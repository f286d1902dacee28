// A shard's durable state during one epoch: an ordered map of records, changed by transactions.
//
// A transaction changes the tree in memory and appends the same records to the journal. Checkpoints
// write the tree's changes as a run, store the manifest in a new journal segment, and free the old
// ones. A takeover replays the journal and then makes a checkpoint at once, which puts all that it
// found at full protection, and fixes its choice of tail for good.
#pragma once

#include "base/error.h"
#include "fs/shard/store/journal.h"
#include "fs/shard/tree/tree.h"

// Sees each record that a takeover has replayed.
typedef void (*store_replay_visitor)(void *context, const struct record *record);

struct store_options {
    struct ec *ec;
    uint32_t shard;
    uint32_t epoch;
    struct page_cache *cache;
    uint64_t memtable_bytes; // a checkpoint starts at this size, and changes wait at twice it
    store_replay_visitor visit_replayed;
    void *context;
};

struct store {
    struct store_options options;
    struct segment_owner owner;
    struct tree tree;
    struct journal *journal; // NULL until the journal has been replayed
    bool stopped;
    struct waitlist stopping;

    struct fiber_group background;
    bool checkpoint_is_wanted; // until its memtable has been frozen
    uint64_t checkpoint_count;
    struct event checkpoint_due;
    struct event merge_due;
    struct waitlist checkpointed;
    uint64_t frozen_sequence;
    uint64_t flushed_sequence;
    uint64_t frozen_at_bytes; // journal_written_bytes() at the last freeze
    uint64_t journal_limit_bytes;
};

void store_init(struct store *store, const struct store_options *options);

// Takes the shard over. After a failure, `error` says what it lacks, and it can be called again.
int store_open(struct store *store, struct error *error);

// Makes all waits fail, and all later transactions. It does not block.
void store_stop(struct store *store);

// Waits for the store's own fibers. Nobody else may still be using it.
void store_destroy(struct store *store);

// Has a segment of the tree or the journal written again elsewhere, in the background.
void store_rewrite(struct store *store, uint64_t segment);

// Has the whole journal replaced by a checkpoint, in the background.
void store_renew_journal(struct store *store);

// Sleeps, and returns false as soon as the store is stopped.
bool store_pause(struct store *store, uint64_t duration);

// Waits until `sequence` is durable, and checks that this is still the shard's only owner. What a
// transaction read or wrote may be shown to others only after that. Fails with -EREMOTE if the
// shard has moved on, and with -EHOSTDOWN at the monotonic `deadline`; a change may yet take
// effect.
int store_settle(struct store *store, uint64_t sequence, uint64_t deadline);
