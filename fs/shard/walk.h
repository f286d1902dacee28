// Background passes over ranges of keys, in as many small transactions as they take.
#pragma once

#include "fs/shard/operation.h"

#define WALK_VALUE_MAX (6 * KIB)

struct walk {
    struct key first; // moves on as the walk does
    struct key end;

    // The record found last. Its value is past the version, and is cut to WALK_VALUE_MAX.
    struct key key;
    struct wire_reader value;
    uint8_t storage[WALK_VALUE_MAX];
};

// Covers the keys of a space whose first number is from `low` to `high`, both included.
void walk_begin(struct walk *walk, enum key_space space, uint64_t low, uint64_t high);

// Returns 1 with the next record, 0 at the end, or an error. The record may not be durable yet.
int walk_next(struct walk *walk, struct operation *operation);

typedef bool (*walk_filter)(const struct shard *shard, struct wire_reader *value);

// Deletes the rest of the walk's records: all, or those that the filter picks.
int walk_delete(struct walk *walk, struct operation *operation, walk_filter filter);
