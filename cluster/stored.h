// All that a node stores about the cluster: who it is, its last map and, if it votes, Raft's state.
//
// The map doubles as Raft's snapshot: its version is the index of the last entry applied. Change
// the fields on core 0, keep them consistent whenever a fiber blocks, and save them as a whole.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "cluster/map_codec.h"

struct node_state;

struct stored_entry {
    uint64_t term;
    struct slice change; // see map_encode_change(); may be empty
};

struct stored {
    struct node_state *state;
    uint32_t node;
    uint64_t state_id;
    uint64_t incarnation;

    uint64_t seat; // its id in Raft, or 0. Once it has given one up, it never takes that one again.
    uint64_t term;
    uint64_t voted_for;
    struct cluster_map *map;

    // The log. Entries that the map already includes are not saved.
    uint64_t first_index;
    struct stored_entry *entries;
    uint32_t entry_count;
};

// What another node's map says of this one.
struct witness {
    uint64_t state_id;
    uint64_t incarnation;
    bool abstains;
};

struct stored stored_first(struct node_state *state, const struct cluster_map *map, uint32_t node);

// Fails with -ENOENT if nothing was ever saved, and -EIO if it is damaged or unreadable.
int stored_load(struct node_state *state, struct stored *stored, struct error *error);

// Saves the fields as they are at the call.
int stored_save(const struct stored *stored);
void stored_release(struct stored *stored);

const struct stored_entry *stored_entry(const struct stored *stored, uint64_t index);

// Copies `change` into the log at `index`, in place of all entries from there on.
void stored_put_entry(struct stored *stored, uint64_t index, uint64_t term, const void *change,
                      size_t size);
void stored_drop_entries_before(struct stored *stored, uint64_t index);

// Takes over `map`, and empties the log.
void stored_replace_map(struct stored *stored, struct cluster_map *map);

// An incarnation is a count of starts above 32 random bits. The count orders incarnations, and the
// random bits tell apart two starts that got the same count because state was lost.
uint64_t incarnation_after(uint64_t incarnation);

static inline bool incarnation_follows(uint64_t incarnation, uint64_t earlier)
{
    return incarnation >> 32 > earlier >> 32;
}

// The map may be older than `seat`, and then says nothing of the state that goes with it.
static inline struct witness witness_of(const struct map_node *node, uint64_t seat)
{
    if (node == NULL || node->seat != seat) {
        return (struct witness){.incarnation = node != NULL ? node->incarnation : 0};
    }
    return (struct witness){node->state_id, node->incarnation, node->abstains};
}

// If the witness knows of a past that this state lacks, the node has been wiped or set back. Then
// it gives up its seat, and moves to an incarnation after the one witnessed.
void stored_hear_witness(struct stored *stored, struct witness witness);
