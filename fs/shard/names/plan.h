// A plan: a change to several inodes, which may be on different shards, as a list of steps.
//
// Each step changes one inode, and checks all that it relies on. Where the world differs from what
// the planner saw, it fails with SHARD_CONFLICT, and the planner starts again.
#pragma once

#include "fs/shard/names/directory.h"

// A rename that moves a directory over another.
#define PLAN_STEPS_MAX 5
#define PLAN_ENCODED_MAX (32 + CODEC_CALLER_BYTES_MAX + PLAN_STEPS_MAX * (40 + FS_NAME_MAX))

enum step_kind {
    STEP_SET_ENTRY = 1, // `name` goes from `expected` to `value`; 0 is no entry
    STEP_ADD_LINK,
    STEP_DROP_LINK,  // the last one destroys the inode; a directory must be empty
    STEP_RENAME,     // `value` is a directory's new parent, or 0
    STEP_COUNT_MOVE, // on MOVES_INODE, whose `change` must be `expected`
};

struct step {
    enum step_kind kind;
    uint64_t inode;
    uint64_t expected;
    uint64_t value;
    enum fs_type type; // of the inode that a new entry names
    // On an entry: the planner found the directory sticky. On others: the caller must own the
    // inode.
    bool needs_owner;
    char name[FS_NAME_MAX + 1];
};

struct plan {
    uint64_t id;
    uint32_t coordinator;
    uint32_t filesystem;
    struct fs_caller caller;
    size_t step_count;
    struct step steps[PLAN_STEPS_MAX];
};

void plan_add(struct plan *plan, struct step step, const char *name);

// Encodes the steps that fall to one shard.
void plan_encode(struct wire_writer *writer, const struct plan *plan, uint32_t shard);
void plan_decode(struct wire_reader *reader, struct plan *plan);

// Applies the steps that fall to the operation's shard, in order.
int plan_apply(struct operation *operation, const struct plan *plan);
