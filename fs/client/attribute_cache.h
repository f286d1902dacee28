// The attributes that one core holds under cache leases (fs/shard/names/leases.h).
//
// A lease costs whoever next changes the file a recall, so the cache asks for them only while they
// are being used more often than they are recalled.
#pragma once

#include "fs/shard/types.h"

#define ATTRIBUTE_CACHE_SLOTS 256

// A zeroed cache is empty.
struct attribute_cache {
    uint64_t recall_count;
    uint32_t doubt; // rises with each recall, and falls with each hit
    struct cached_attributes {
        uint32_t filesystem;
        uint64_t ends_at;
        struct fs_attributes attributes;
    } slots[ATTRIBUTE_CACHE_SLOTS];
};

bool attribute_cache_find(struct attribute_cache *cache, struct fs_handle file,
                          struct fs_attributes *attributes);

// Taken before a lease is asked for, since a lease runs from then, and a recall can overtake it.
struct lease_request {
    bool is_wanted;
    uint64_t asked_at;
    uint64_t recall_count;
};

struct lease_request attribute_cache_prepare(const struct attribute_cache *cache);
void attribute_cache_store(struct attribute_cache *cache, struct lease_request request,
                           uint64_t duration, struct fs_handle file,
                           const struct fs_attributes *attributes);

void attribute_cache_recall(struct attribute_cache *cache, struct fs_handle file);
