// A drive's fences: for each shard, the lowest epoch that may still change its chunks.
//
// Every change passes between fence_enter() and fence_leave(), on any core and without a lock, so
// that raising a fence can wait for those that got in before it.
#pragma once

#include "nvme/drive.h"

#define FENCE_SHARD_LIMIT 65536

struct fences;

struct fence_pass {
    struct fence *fence;
    uint32_t phase;
};

// The current core becomes the owner.
struct fences *fences_open(const struct drive *drive);
void fences_close(struct fences *fences);
bool fences_have_losses(const struct fences *fences);

// Fails with -ESTALE below the shard's epoch, -EIO if that is lost, or -EINVAL past the limit.
int fence_enter(struct fences *fences, uint32_t shard, uint32_t epoch, struct fence_pass *pass);

// Blocks only to wake a fence_raise() that waits for it.
void fence_leave(struct fences *fences, struct fence_pass pass);

// On the owner: makes the epoch durable, and waits for all who entered below it. Fails as above.
int fence_raise(struct fences *fences, uint32_t shard, uint32_t epoch);

// On the owner: as chunk_store_restore_fences() and block_table_scrub().
int fences_restore(struct fences *fences, const uint32_t *epochs, uint32_t shard_count);
int fences_scrub(struct fences *fences, uint64_t *repairs);
