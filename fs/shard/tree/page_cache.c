// Eviction is by the clock algorithm: the oldest page goes, unless it was used since its last turn.
#include "fs/shard/tree/page_cache.h"

#include "base/memory.h"

struct page_cache {
    struct table index;
    struct list queue; // oldest first
    uint64_t budget_bytes;
    uint64_t bytes;
    uint32_t run_count;
};

struct page_cache *page_cache_create(uint64_t budget_bytes)
{
    struct page_cache *cache = MEMORY_NEW(struct page_cache);
    cache->budget_bytes = budget_bytes;
    return cache;
}

static void evict(struct page_cache *cache, struct cached_page *entry)
{
    cache->bytes -= entry->page.blocks.size;
    table_remove(&cache->index, &entry->indexed);
    list_remove(&cache->queue, &entry->queued);
    slice_release(&entry->page.blocks);
    free(entry);
}

void page_cache_destroy(struct page_cache *cache)
{
    LIST_FOR_EACH_SAFE (link, &cache->queue) {
        evict(cache, CONTAINER_OF(link, struct cached_page, queued));
    }
    table_destroy(&cache->index);
    free(cache);
}

uint64_t page_cache_budget(const struct page_cache *cache)
{
    return cache->budget_bytes;
}

uint64_t page_cache_new_run(struct page_cache *cache)
{
    ASSERT(cache->run_count < UINT32_MAX);
    return (uint64_t)++cache->run_count << 32;
}

static struct cached_page *find(const struct page_cache *cache, uint64_t id)
{
    struct table_link *link = table_find(&cache->index, id);
    return link != NULL ? CONTAINER_OF(link, struct cached_page, indexed) : NULL;
}

const struct page *page_cache_find(struct page_cache *cache, uint64_t id)
{
    struct cached_page *entry = find(cache, id);
    if (entry == NULL || entry->page.blocks.size == 0) {
        return NULL;
    }
    entry->used = true;
    return &entry->page;
}

struct cached_page *page_cache_pin(struct page_cache *cache, uint64_t id)
{
    struct cached_page *entry = find(cache, id);

    if (entry == NULL) {
        entry = MEMORY_NEW(struct cached_page);
        table_insert(&cache->index, &entry->indexed, id);
        list_append(&cache->queue, &entry->queued);
    }
    entry->pins++;
    return entry;
}

static void shrink_to_budget(struct page_cache *cache)
{
    // Two rounds clear every mark, so after them only pinned pages are left.
    for (size_t turns = 2 * cache->queue.count; turns > 0 && cache->bytes > cache->budget_bytes;
         turns--) {
        struct cached_page *oldest = CONTAINER_OF(cache->queue.first, struct cached_page, queued);
        if (oldest->pins == 0 && !oldest->used) {
            evict(cache, oldest);
        } else {
            oldest->used = false;
            list_append(&cache->queue, list_take_first(&cache->queue));
        }
    }
}

void page_cache_fill(struct page_cache *cache, struct cached_page *entry, const struct page *page)
{
    entry->page = *page;
    cache->bytes += page->blocks.size;
    shrink_to_budget(cache);
}

void page_cache_unpin(struct page_cache *cache, struct cached_page *entry, bool forget)
{
    entry->pins--;
    if (entry->pins == 0 && (forget || entry->page.blocks.size == 0)) {
        evict(cache, entry);
    }
}
