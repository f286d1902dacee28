// Inodes: their records, their locks, and their ends.
#pragma once

#include "fs/shard/operation.h"

// A hidden inode beside each root. Moving a directory to a new parent takes its lock and counts in
// its `change`, which is how two moves are kept from making a loop.
#define MOVES_INODE 2

// Numbers below this, in each shard, are never lent out.
#define INODE_SERIAL_FIRST 4096

#define INODE_ENCODED_BYTES (1 + CODEC_ATTRIBUTES_BYTES + 34)

struct inode {
    struct fs_attributes attributes;
    uint64_t locked_by;    // the plan that has prepared a change to it, or 0
    uint64_t quota_domain; // inherited from its directory
    bool trimming;         // extents past its size remain, so it must not grow yet

    // Of a directory.
    uint64_t entry_count;
    uint64_t hash_seed;
    uint8_t case_folding;
};

// A new inode, owned by root and with no permissions.
struct inode inode_new(uint64_t number, enum fs_type type);

void inode_encode(struct wire_writer *writer, const struct inode *inode);

// Loads an inode of this shard. It fails with -ESTALE if there is none, and blocks the operation
// while the inode is locked, or is still on its way from the shard that created it.
int inode_load(struct operation *operation, uint64_t number, struct inode *inode);

// The same, but fails with -ENOTDIR unless it is a directory.
int inode_load_directory(struct operation *operation, uint64_t number, struct inode *inode);

// Finds the record, locked or not.
bool inode_find(struct operation *operation, uint64_t number, struct inode *inode);

// This and inode_destroy() block the operation while a client has the attributes cached.
void inode_store(struct operation *operation, const struct inode *inode);

// Deletes an inode that has lost its last link, and all that it holds.
void inode_destroy(struct operation *operation, struct inode *inode);

// Marks a change to the inode, or to its contents as well.
void inode_touch(struct inode *inode);
void inode_touch_contents(struct inode *inode);
