// The pages that one core keeps in memory, for all of its shards, within a fixed budget.
//
// Only insertion evicts, so a page that is found stays valid until the fiber blocks. A pin keeps it
// beyond that.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "fs/shard/tree/page.h"

struct cached_page {
    struct page page; // its blocks are empty until a load succeeds
    struct mutex loading;
    struct table_link indexed;
    struct list_link queued;
    uint32_t pins;
    bool used; // since the evictor last passed
};

struct page_cache;

struct page_cache *page_cache_create(uint64_t budget_bytes);
void page_cache_destroy(struct page_cache *cache);
uint64_t page_cache_budget(const struct page_cache *cache);

// Each run takes a number, and a page's id is that plus its first block.
uint64_t page_cache_new_run(struct page_cache *cache);

// Returns the page, or NULL unless it is here and loaded.
const struct page *page_cache_find(struct page_cache *cache, uint64_t id);

// Returns the page's entry, pinned, and adds an empty one if there is none.
struct cached_page *page_cache_pin(struct page_cache *cache, uint64_t id);

// Gives an empty entry its page, and takes over the page's blocks.
void page_cache_fill(struct page_cache *cache, struct cached_page *entry, const struct page *page);

// With `forget`, a page that nobody else has pinned leaves the cache at once.
void page_cache_unpin(struct page_cache *cache, struct cached_page *entry, bool forget);
