// The newest records of a tree, in memory: a skip list for order, and a hash index for lookups.
//
// An entry stays where it is until it is removed, so a scan can go on while others are added.
#pragma once

#include "fs/shard/tree/record.h"

// What an entry holds. The bytes are on the heap.
struct memtable_value {
    uint8_t *data;
    uint32_t size;
    bool deleted;
    uint64_t sequence; // of the transaction that wrote it
};

struct memtable;
struct memtable_entry;

struct memtable *memtable_create(void);
void memtable_destroy(struct memtable *memtable);

// The memory that its entries take; 0 if it has none.
size_t memtable_bytes(const struct memtable *memtable);

// `hash` is memtable_hash(key), which the filters of runs use too.
uint64_t memtable_hash(struct bytes key);
struct memtable_entry *memtable_find(const struct memtable *memtable, struct bytes key,
                                     uint64_t hash);

// The first entry at or above `key`, or NULL.
struct memtable_entry *memtable_seek(const struct memtable *memtable, struct bytes key);
struct memtable_entry *memtable_next(const struct memtable_entry *entry);

// Finds the key's entry, or adds one that is deleted at sequence 0.
struct memtable_entry *memtable_ensure(struct memtable *memtable, struct bytes key);
void memtable_remove(struct memtable *memtable, struct memtable_entry *entry);

// Copies a record's value to the heap.
struct memtable_value memtable_value_of(const struct record *record, uint64_t sequence);

// Gives the entry a value, and returns the old one, whose data the caller frees.
struct memtable_value memtable_exchange(struct memtable *memtable, struct memtable_entry *entry,
                                        struct memtable_value value);

struct record memtable_record(const struct memtable_entry *entry);
uint64_t memtable_sequence(const struct memtable_entry *entry);
