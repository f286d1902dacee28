// An intrusive hash table with 64-bit keys, which must be unique. A zeroed table is empty.
#pragma once

#include "base/common.h"

struct table_link {
    struct table_link *next;
    uint64_t key;
};

struct table {
    struct table_link **buckets;
    size_t bucket_count;
    size_t count;
};

void table_insert(struct table *table, struct table_link *link, uint64_t key);
struct table_link *table_find(const struct table *table, uint64_t key);
void table_remove(struct table *table, struct table_link *link);

// Frees the buckets. The entries belong to the caller.
void table_destroy(struct table *table);

// A table can also be a plain set of numbers, with entries of its own. Adding a member again or
// removing a stranger does nothing.
void table_set_add(struct table *set, uint64_t key);
void table_set_remove(struct table *set, uint64_t key);
void table_set_destroy(struct table *set);
