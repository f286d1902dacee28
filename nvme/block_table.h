// The durable side of an array that its user keeps in memory, as mirrored blocks.
//
// A root block says how many blocks are in use. The rest have never been written, so a claim and an
// open cost what the table holds, not what it could hold. Changes to one block that wait at the
// same time share one write. Only the core that opened the table may use it.
#pragma once

#include "base/wire.h"
#include "nvme/mirror.h"

#define BLOCK_TABLE_BODY_BYTES (BLOCK_BYTES - MIRROR_HEADER_BYTES)

// Neither function may block.
struct block_table_codec {
    const char *name;
    // Writes the block's present contents.
    void (*encode)(void *context, uint32_t block, struct wire_writer *writer);
    // Called at open for each block in use. `reader` is NULL if no valid copy is left. Returns
    // false if the block is lost, for that reason or because its contents make no sense.
    bool (*decode)(void *context, uint32_t block, struct wire_reader *reader);
};

struct block_table;

// Reads the table, and rewrites blocks with a stale or damaged copy. If the root is lost, every
// block counts as in use, so those that were never written are lost too.
struct block_table *block_table_open(const struct drive *drive, struct zone_range range,
                                     const struct block_table_codec *codec, void *context);
void block_table_close(struct block_table *table);

uint32_t block_table_blocks_in_use(const struct block_table *table);

// A lost block is not written until it is restored, so that the loss is not forgotten. Any core may
// ask these two.
bool block_table_is_lost(const struct block_table *table, uint32_t block);
bool block_table_has_losses(const struct block_table *table);

// Notes that the block has changed in memory. Never blocks.
void block_table_touch(struct block_table *table, uint32_t block);

// Waits until the block's changes so far are durable. After a failure, the next flush tries again.
int block_table_flush(struct block_table *table, uint32_t block);

// Makes what memory holds for a lost block durable, and then ends its loss.
int block_table_restore(struct block_table *table, uint32_t block);

// Rewrites from memory the root, and each block that is not lost, unless all its copies are right.
// Adds their number to `repairs`.
int block_table_scrub(struct block_table *table, uint64_t *repairs);
