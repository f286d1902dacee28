// Which chunk each slot of a drive holds, in memory and on the drive.
//
// Any core may pin, unpin and count. The rest belongs to the core that opened the table.
#pragma once

#include "nvme/chunk_store.h"

struct slot_table;

struct slot_table *slot_table_open(const struct drive *drive);
void slot_table_close(struct slot_table *table);
bool slot_table_has_losses(const struct slot_table *table);
uint32_t slot_table_free_count(const struct slot_table *table);

// Keeps the slot from being reused until it is unpinned. Fails with -ENOENT if it does not hold
// that chunk, and with -EIO if that cannot be known.
int slot_table_pin(struct slot_table *table, struct chunk_address address);

// Blocks only to wake a slot_table_recycle() that waits for it.
void slot_table_unpin(struct slot_table *table, uint32_t slot);

// Durably gives a slot to a chunk. One must be free.
int slot_table_assign(struct slot_table *table, struct chunk_name name, enum chunk_class class,
                      uint32_t *slot);

// Makes the chunk's absence durable. Returns 1 if this call removed it, and the caller must then
// recycle the slot; 0 if it was not there; or an error, which leaves it in place.
int slot_table_remove(struct slot_table *table, struct chunk_address address);

// Waits for the slot's pins to go, and makes it free.
void slot_table_recycle(struct slot_table *table, uint32_t slot);

// As chunk_store_list().
int slot_table_list(struct slot_table *table, uint32_t shard, uint32_t classes, uint32_t *cursor,
                    struct chunk_listing *into, size_t capacity);

// As chunk_store_forget_lost_chunks() and block_table_scrub().
int slot_table_forget_losses(struct slot_table *table);
int slot_table_scrub(struct slot_table *table, uint64_t *repairs);
