// Chunks on any drive of the cluster: nvme/chunk_store.h, from afar.
//
// Each call is one attempt with a time-out. -ENOSPC, -ESTALE and -ENOENT are the drive's answers,
// as in the store. Any other error means that the drive is out of reach or failing.
#pragma once

#include "ec/ec.h"

struct chunk {
    uint32_t drive;
    struct chunk_address address;
};

// Waits for a chunk that a read on this core found damaged, and had to decode around. Only the
// last few are remembered.
struct chunk chunk_await_damaged(struct ec *ec);

// Sets the chunk's slot.
int chunk_create(struct ec *ec, struct chunk *chunk, enum chunk_class class, uint32_t epoch);
int chunk_write(struct ec *ec, struct chunk chunk, uint32_t epoch, uint32_t first_block,
                const struct payload *blocks);

// Nothing has checked the bytes.
int chunk_read(struct ec *ec, struct chunk chunk, uint32_t first_block, uint32_t block_count,
               struct slice *blocks);
int chunk_free(struct ec *ec, struct chunk chunk, uint32_t epoch);
int chunk_fence(struct ec *ec, uint32_t drive, uint32_t shard, uint32_t epoch);

// It may block. An error ends the listing, and is returned.
typedef int (*chunk_visitor)(void *context, struct chunk chunk);

// Visits a shard's chunks on one drive, of the classes whose bits are in `classes`.
int chunk_list(struct ec *ec, uint32_t drive, uint32_t shard, uint32_t classes, chunk_visitor visit,
               void *context);
