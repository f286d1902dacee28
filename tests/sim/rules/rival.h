// Owners of one shard's store that the map knows nothing of, and that hold no lease. Each has a
// higher epoch than the last, and none is ever told of the next, so only the drives keep order.
#pragma once

#include "fs/shard/store/store.h"
#include "tests/sim/rules/lab.h"

#define RIVAL_SHARD 0

// Their node has no drive in the shard's journal set, so all of those can be harmed.
struct rivalry {
    struct rack *rack;
    uint32_t node;
    uint32_t epoch;
    uint32_t set[MAP_JOURNAL_SET_MAX]; // a drive's id is also that of its node
    uint32_t set_size;
};

struct rival {
    struct rivalry *rivalry;
    struct store store;
};

struct rivalry *rivalry_create(struct sim *sim, uint32_t node_count);

// The new rival has yet to take over.
struct rival *rival_create(struct rivalry *rivalry);
int rival_try_takeover(struct rival *rival);

// Both of those, until the takeover succeeds. It fails the test after ten failure time-outs.
struct rival *rival_take_over(struct rivalry *rivalry);

// Stores a key in a batch of one block, and returns 0 once that is acknowledged.
int rival_put(struct rival *rival, uint64_t number);
bool rival_has(struct rival *rival, uint64_t number);

// The copies of the newest journal segment in the set, whose drives must all be up.
struct lab_chunks rivalry_journal(struct rivalry *rivalry);

// The blocks that it has written, which all lie in one segment unless a write has failed.
uint32_t rival_journal_blocks(const struct rival *rival);
