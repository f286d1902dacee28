// Removes the extents past a file's end. A file can have more than one transaction may change, so
// the rest go in the background, and the file does not grow until they have.
#pragma once

#include "fs/shard/names/inode.h"

// For a file that shrinks to `size`, or is destroyed. The caller stores the inode.
void trimmer_cut(struct operation *operation, struct inode *inode, uint64_t size);

// Whether a file may grow to `size`. It may block the operation.
int trimmer_check_growth(struct operation *operation, const struct inode *inode, uint64_t size);

uint64_t trimmer_chore(struct shard *shard);
