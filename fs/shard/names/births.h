// New inodes. The files of one directory are dealt over all shards, yet a create commits only once.
//
// The directory's shard borrows inode numbers ahead from the others. It commits the entry together
// with a birth: the new inode, in its outbox. Births reach their shard a moment later, in batches.
// If a request gets there first, that shard fetches them.
//
// A borrower uses its numbers in rising order, and delivers them so. The receiver therefore needs
// only the highest number that it has had from each borrower, to know a repeat from a new birth,
// and a deleted inode from one that is on its way.
#pragma once

#include "fs/shard/names/inode.h"

struct births *births_create(const struct shard *shard);
void births_destroy(struct births *births);

// Takes a number for a new inode, in the transaction that will commit it. It may block the
// operation.
int births_take_number(struct operation *operation, uint64_t *number);

// Stores a new inode, here or in the outbox. `target` is a symbolic link's, or empty.
void births_add(struct operation *operation, const struct inode *inode, const char *target);

// For an inode of this shard that has no record. If it may be on its way, this blocks the operation
// and returns true.
bool births_is_pending(struct operation *operation, uint64_t number);

int serve_borrow(struct operation *operation);
int serve_deliver(struct operation *operation);
int serve_fetch(struct operation *operation);

uint64_t births_chore(struct shard *shard);
