// One shard during one epoch, on its core: a store, and the work in memory that goes with it.
// Nothing here outlives the epoch, and a takeover needs none of it.
#pragma once

#include "fs/shard/data/packer.h"
#include "fs/shard/data/reservations.h"
#include "fs/shard/heal/healer.h"
#include "fs/shard/heal/pace.h"
#include "fs/shard/heal/scrubber.h"
#include "fs/shard/names/leases.h"
#include "fs/shard/store/store.h"

// Background work, each in a fiber of its own.
enum chore {
    CHORE_PACK,      // moves small writes into stripes
    CHORE_SEAL,      // ends reservations that have gone quiet
    CHORE_FREE,      // frees segments with nothing live in them
    CHORE_COMPACT,   // empties segments with little live in them
    CHORE_TRIM,      // removes the extents of truncated and deleted files
    CHORE_SWEEP,     // frees chunks that belong to no segment
    CHORE_HEAL,      // surveys protection, and rebuilds, widens and rebalances
    CHORE_SCRUB,     // checks and repairs what is stored
    CHORE_BIRTHS,    // delivers the new inodes that an earlier epoch left
    CHORE_INTENTS,   // asks what became of plans that this shard has prepared
    CHORE_DECISIONS, // repeats decisions that their participants may have missed
    CHORE_REPLIES,   // forgets old replies
    CHORE_COUNT,
};

struct shard_options {
    struct rpc *rpc;
    struct ec *ec;
    uint32_t id;
    uint32_t epoch;
    struct page_cache *cache;
    uint64_t memtable_bytes;
};

struct births;

struct shard {
    uint32_t id;
    struct rpc *rpc;
    struct ec *ec;
    struct cluster_view *view;
    uint64_t failure_timeout;
    struct store store;

    bool serving;
    uint64_t serving_since;
    struct fiber_group users; // requests and chores; the shard is freed after the last
    struct event chores[CHORE_COUNT];
    struct waitlist unblocked; // woken when whatever operations wait for may have happened

    struct reservations reservations;
    struct packer packer;
    struct pace pace;
    struct healer healer;
    struct scrubber scrubber;
    struct births *births;
    struct list censuses; // of the checks under way
    struct leases leases;
    struct table active_plans; // those it coordinates, and has yet to decide
};

// Takes the shard over in the background, and then serves.
struct shard *shard_start(const struct shard_options *options);

// Tells it that the map has changed.
void shard_note_map(struct shard *shard);

// Stops serving at once. The shard frees itself when its fibers have ended.
void shard_stop(struct shard *shard);

static inline void shard_wake(struct shard *shard, enum chore chore)
{
    event_raise(&shard->chores[chore]);
}
