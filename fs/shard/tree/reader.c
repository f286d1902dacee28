#include "fs/shard/tree/reader.h"

#include "base/memory.h"

static int read_page(struct ec *ec, const struct run *run, const struct page_pointer *pointer,
                     const uint32_t *checksums, struct page *page)
{
    struct slice blocks = {0};
    int status =
        blob_read(ec, &run->blob, pointer->first_block, pointer->block_count, checksums, &blocks);
    if (status != 0) {
        return status == -EHOSTDOWN ? status : -EIO;
    }

    // The blocks may lie in a large network buffer, which the cache should not keep alive.
    struct slice own = slice_copy(blocks.data, blocks.size);
    slice_release(&blocks);
    if (!page_open(page, own)) {
        slice_release(&own);
        return -EIO;
    }
    return 0;
}

int tree_reader_load(struct tree_reader *reader)
{
    struct tree *tree = reader->tree;
    struct run *run = reader->missed_run;
    struct page_pointer pointer = reader->missed_page;
    uint32_t checksums[PAGE_BLOCKS_MAX];
    int status = 0;

    // The pointer lies in its parent page, which may be evicted once we block.
    struct wire_reader stored =
        wire_reader(pointer.checksums, pointer.block_count * sizeof(uint32_t));
    for (uint32_t i = 0; i < pointer.block_count; i++) {
        checksums[i] = wire_get_u32(&stored);
    }
    reader->missed_run = NULL;
    run->references++;

    struct cached_page *entry = page_cache_pin(tree->cache, run->cache_base + pointer.first_block);
    reader->pins = memory_grow(reader->pins, reader->pin_count, sizeof(struct cached_page *));
    reader->pins[reader->pin_count++] = entry;

    mutex_lock(&entry->loading);
    if (entry->page.blocks.size == 0) {
        struct page page;
        status = read_page(tree->owner->ec, run, &pointer, checksums, &page);
        if (status == 0) {
            page_cache_fill(tree->cache, entry, &page);
        }
    }
    mutex_unlock(&entry->loading);

    // The next attempt will not look in a run that has been merged away meanwhile.
    status = run->retired ? 0 : status;
    run_release(run);
    return status;
}

void tree_reader_unpin(struct tree_reader *reader, bool forget)
{
    for (size_t i = 0; i < reader->pin_count; i++) {
        struct cached_page *entry = reader->pins[i];
        page_cache_unpin(reader->tree->cache, entry, forget && entry->page.level == 0);
    }
    free(reader->pins);
    reader->pins = NULL;
    reader->pin_count = 0;
}

static const struct page *find_page(struct tree_reader *reader, struct run *run,
                                    const struct page_pointer *pointer)
{
    if (tree_reader_has_missed(reader)) {
        return NULL;
    }
    const struct page *page =
        page_cache_find(reader->tree->cache, run->cache_base + pointer->first_block);
    if (page == NULL) {
        reader->missed_run = run;
        reader->missed_page = *pointer;
    }
    return page;
}

// Finds the pointer to the one leaf that could hold the key, if its filter allows that.
static bool find_leaf(struct tree_reader *reader, struct run *run, struct bytes key, uint64_t hash,
                      struct page_pointer *pointer)
{
    *pointer = run->root;
    for (int depth = 0; pointer->filter.size == 0; depth++) {
        const struct page *page = find_page(reader, run, pointer);
        uint32_t index = page != NULL ? page_search(page, key) : 0;
        if (page == NULL || index == page->count || page->level == 0 || depth == PAGE_LEVELS_MAX) {
            return false;
        }
        *pointer = page_child(page, index);
    }
    return page_pointer_may_hold(pointer, hash);
}

static bool get_from_run(struct tree_reader *reader, struct run *run, struct bytes key,
                         uint64_t hash, struct record *record)
{
    struct page_pointer pointer;
    const struct page *leaf =
        find_leaf(reader, run, key, hash, &pointer) ? find_page(reader, run, &pointer) : NULL;
    uint32_t index = leaf != NULL ? page_search(leaf, key) : 0;

    if (leaf == NULL || index == leaf->count) {
        return false;
    }
    *record = page_record(leaf, index);
    return bytes_compare(record->key, key) == 0;
}

static struct record observe(struct tree_reader *reader, const struct memtable_entry *entry)
{
    reader->newest_sequence = max_u64(reader->newest_sequence, memtable_sequence(entry));
    return memtable_record(entry);
}

bool tree_get(struct tree_reader *reader, struct bytes key, struct record *record)
{
    const struct tree *tree = reader->tree;
    uint64_t hash = memtable_hash(key);
    const struct memtable_entry *entry = memtable_find(tree->active, key, hash);

    if (entry == NULL && tree->frozen != NULL) {
        entry = memtable_find(tree->frozen, key, hash);
    }
    if (entry != NULL) {
        *record = observe(reader, entry);
        return !record->deleted;
    }
    for (size_t i = 0; i < tree->run_count && !tree_reader_has_missed(reader); i++) {
        if (get_from_run(reader, tree->runs[i], key, hash, record)) {
            return !record->deleted;
        }
    }
    return false;
}

bool tree_runs_may_hold(struct tree_reader *reader, struct run *const *runs, size_t count,
                        struct bytes key)
{
    uint64_t hash = memtable_hash(key);
    struct page_pointer pointer;

    for (size_t i = 0; i < count; i++) {
        if (find_leaf(reader, runs[i], key, hash, &pointer)) {
            return true;
        }
    }
    return false;
}

static void settle_on(struct tree_scan *scan, struct tree_cursor *cursor, struct record record)
{
    cursor->record = record;
    cursor->valid = scan->end.size == 0 || bytes_compare(record.key, scan->end) < 0;
}

static void settle_on_entry(struct tree_scan *scan, struct tree_cursor *cursor,
                            struct memtable_entry *entry)
{
    cursor->entry = entry;
    cursor->valid = false;
    if (entry != NULL) {
        settle_on(scan, cursor, memtable_record(entry));
    }
}

// Goes down from `page` to the first record at or above `key`.
static void descend(struct tree_scan *scan, struct tree_cursor *cursor, const struct page *page,
                    struct bytes key)
{
    cursor->valid = false;
    while (page != NULL) {
        uint32_t level = page->level;
        uint32_t index = page_search(page, key);
        if (index == page->count) {
            return;
        }
        cursor->pages[level] = page;
        cursor->indexes[level] = index;
        if (level == 0) {
            settle_on(scan, cursor, page_record(page, index));
            return;
        }
        struct page_pointer child = page_child(page, index);
        page = find_page(scan->reader, cursor->run, &child);
        page = page != NULL && page->level == level - 1 ? page : NULL;
    }
}

static void advance(struct tree_scan *scan, struct tree_cursor *cursor)
{
    if (cursor->run == NULL) {
        settle_on_entry(scan, cursor, memtable_next(cursor->entry));
        return;
    }
    if (++cursor->indexes[0] < cursor->pages[0]->count) {
        settle_on(scan, cursor, page_record(cursor->pages[0], cursor->indexes[0]));
        return;
    }
    struct key next;
    key_after(&next, cursor->record.key);
    descend(scan, cursor, cursor->pages[cursor->top_level], key_bytes(&next));
}

static void add_memtable(struct tree_scan *scan, const struct memtable *memtable)
{
    if (memtable != NULL) {
        struct tree_cursor *cursor = &scan->cursors[scan->cursor_count];
        cursor->run = NULL;
        settle_on_entry(scan, cursor, memtable_seek(memtable, scan->first));
        scan->cursor_count += cursor->valid;
    }
}

static void add_runs(struct tree_scan *scan, struct run *const *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct tree_cursor *cursor = &scan->cursors[scan->cursor_count];
        const struct page *root = find_page(scan->reader, runs[i], &runs[i]->root);

        cursor->run = runs[i];
        cursor->top_level = root != NULL ? root->level : 0;
        descend(scan, cursor, root, scan->first);
        scan->cursor_count += cursor->valid;
    }
}

static void begin(struct tree_scan *scan, struct tree_reader *reader, struct bytes first,
                  struct bytes end)
{
    scan->reader = reader;
    scan->first = first;
    scan->end = end;
    scan->last_key = (struct bytes){0};
    scan->cursor_count = 0;
}

void tree_scan_begin(struct tree_scan *scan, struct tree_reader *reader, struct bytes first,
                     struct bytes end)
{
    begin(scan, reader, first, end);
    add_memtable(scan, reader->tree->active);
    add_memtable(scan, reader->tree->frozen);
    add_runs(scan, reader->tree->runs, reader->tree->run_count);
}

void tree_scan_begin_among(struct tree_scan *scan, struct tree_reader *reader, struct bytes first,
                           const struct memtable *memtable, struct run *const *runs, size_t count)
{
    begin(scan, reader, first, (struct bytes){0});
    add_memtable(scan, memtable);
    add_runs(scan, runs, count);
}

bool tree_scan_next(struct tree_scan *scan, struct record *record)
{
    struct tree_cursor *lowest = NULL;

    // Cursors move on only now, so that a scan that is not continued misses no page needlessly.
    for (size_t i = 0; i < scan->cursor_count; i++) {
        struct tree_cursor *cursor = &scan->cursors[i];
        if (cursor->valid && bytes_compare(cursor->record.key, scan->last_key) == 0) {
            advance(scan, cursor);
        }
        if (cursor->valid &&
            (lowest == NULL || bytes_compare(cursor->record.key, lowest->record.key) < 0)) {
            lowest = cursor;
        }
    }
    if (lowest == NULL || tree_reader_has_missed(scan->reader)) {
        return false;
    }
    *record = lowest->run == NULL ? observe(scan->reader, lowest->entry) : lowest->record;
    scan->last_key = record->key;
    return true;
}
