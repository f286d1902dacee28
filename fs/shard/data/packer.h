// Moves small writes out of the tree into full stripes, once enough have gathered.
//
// Its list of what to move is only a hint, kept in memory. Data that it loses track of, in a
// takeover, stays in the tree, where it is as safe and as readable. So do tiny files.
#pragma once

#include "fs/shard/tree/record.h"
#include "fs/shard/types.h"

struct operation;
struct shard;

struct packer {
    struct pack_hint *hints;
    size_t hint_count;
    uint64_t oldest_hint_at;
    uint64_t waiting_bytes; // of these hints, and of those being packed
    int trouble;            // why the last attempt failed, or 0
};

void packer_destroy(struct packer *packer);

// Notes a new inline extent.
void packer_note(struct shard *shard, struct fs_handle file, uint64_t offset, size_t length);

// A store_replay_visitor, whose context is the shard.
void packer_note_replayed(void *context, const struct record *record);

// Blocks the operation while the packer is too far behind, or fails with -ENOSPC.
int packer_check_room(struct operation *operation);

uint64_t packer_chore(struct shard *shard);
