#include "fs/client/attribute_cache.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/random.h"

// From half of this on, only one request in so many asks, to notice when the workload changes.
#define DOUBT_MAX 32

static struct cached_attributes *slot_of(struct attribute_cache *cache, struct fs_handle file)
{
    return &cache->slots[hash_mix(file.inode) % ATTRIBUTE_CACHE_SLOTS];
}

static bool holds(const struct cached_attributes *slot, struct fs_handle file)
{
    return slot->filesystem == file.filesystem && slot->attributes.inode == file.inode;
}

bool attribute_cache_find(struct attribute_cache *cache, struct fs_handle file,
                          struct fs_attributes *attributes)
{
    const struct cached_attributes *slot = slot_of(cache, file);

    if (!holds(slot, file) || clock_now() >= slot->ends_at) {
        return false;
    }
    cache->doubt -= cache->doubt > 0;
    *attributes = slot->attributes;
    return true;
}

struct lease_request attribute_cache_prepare(const struct attribute_cache *cache)
{
    return (struct lease_request){
        .is_wanted = cache->doubt < DOUBT_MAX / 2 || random_below(random_of_core(), DOUBT_MAX) == 0,
        .asked_at = clock_now(),
        .recall_count = cache->recall_count,
    };
}

void attribute_cache_store(struct attribute_cache *cache, struct lease_request request,
                           uint64_t duration, struct fs_handle file,
                           const struct fs_attributes *attributes)
{
    if (duration > 0 && request.recall_count == cache->recall_count) {
        *slot_of(cache, file) =
            (struct cached_attributes){file.filesystem, request.asked_at + duration, *attributes};
    }
}

void attribute_cache_recall(struct attribute_cache *cache, struct fs_handle file)
{
    struct cached_attributes *slot = slot_of(cache, file);

    if (holds(slot, file)) {
        slot->ends_at = 0;
    }
    cache->recall_count++;
    cache->doubt += cache->doubt < DOUBT_MAX;
}
