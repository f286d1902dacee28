#include "fs/shard/tree/run.h"

#include "base/memory.h"

// A record can complete one page on each level, and finishing does the same.
#define WAITING_PAGES_FULL 16
#define WAITING_PAGES_MAX (WAITING_PAGES_FULL + 2 * PAGE_LEVELS_MAX)

struct run_writer {
    struct run *run;
    struct blob_writer blob;
    struct page_cache *cache;
    bool keep_cached;
    struct page_builder *levels[PAGE_LEVELS_MAX];
    struct page waiting[WAITING_PAGES_MAX];
    size_t waiting_count;
    uint64_t next_block;
};

static struct run *run_create(struct page_cache *cache)
{
    struct run *run = MEMORY_NEW(struct run);
    run->cache_base = page_cache_new_run(cache);
    run->references = 1;
    return run;
}

void run_release(struct run *run)
{
    if (--run->references == 0) {
        blob_destroy(&run->blob);
        free(run);
    }
}

static bool decode_root(struct run *run)
{
    struct wire_reader reader = wire_reader(run->encoded_root, run->encoded_root_size);
    run->root = page_pointer_decode(&reader);
    return !reader.failed;
}

void run_encode(struct wire_writer *writer, const struct run *run)
{
    wire_put_u64(writer, run->record_count);
    wire_put_u64(writer, run->tombstone_count);
    wire_put_blob(writer, run->encoded_root, run->encoded_root_size);
    blob_encode(writer, &run->blob);
}

struct run *run_decode(struct wire_reader *reader, struct page_cache *cache)
{
    struct run *run = run_create(cache);

    run->record_count = wire_get_u64(reader);
    run->tombstone_count = wire_get_u64(reader);
    struct wire_reader root = wire_get_blob(reader);
    run->encoded_root_size = min_u64(root.remaining, sizeof run->encoded_root);
    wire_get_bytes(&root, run->encoded_root, run->encoded_root_size);
    blob_decode(reader, &run->blob);

    if (reader->failed || root.remaining > 0 || !decode_root(run)) {
        run_release(run);
        return NULL;
    }
    return run;
}

struct run_writer *run_writer_create(struct segment_owner *owner, struct page_cache *cache,
                                     bool keep_cached)
{
    struct run_writer *writer = MEMORY_NEW(struct run_writer);
    writer->run = run_create(cache);
    writer->blob.owner = owner;
    writer->cache = cache;
    writer->keep_cached = keep_cached;
    return writer;
}

// Queues the level's page for writing, and returns it.
static const struct page *finish_page(struct run_writer *writer, uint32_t level,
                                      struct wire_writer *pointer)
{
    ASSERT(writer->waiting_count < WAITING_PAGES_MAX);
    struct page *page = &writer->waiting[writer->waiting_count++];
    *page = page_builder_finish(writer->levels[level], writer->next_block, pointer);
    writer->next_block += page->blocks.size / BLOCK_BYTES;
    return page;
}

static void add_at_level(struct run_writer *writer, uint32_t level, const struct record *record);

// NOLINTNEXTLINE(misc-no-recursion): at most PAGE_LEVELS_MAX deep
static void promote_page(struct run_writer *writer, uint32_t level)
{
    uint8_t bytes[PAGE_POINTER_ENCODED_MAX];
    struct wire_writer pointer = wire_writer(bytes, sizeof bytes);
    const struct page *page = finish_page(writer, level, &pointer);
    struct record child = {page_record(page, page->count - 1).key, .value = {bytes, pointer.size}};

    add_at_level(writer, level + 1, &child);
}

// NOLINTNEXTLINE(misc-no-recursion): at most PAGE_LEVELS_MAX deep
static void add_at_level(struct run_writer *writer, uint32_t level, const struct record *record)
{
    ASSERT(level < PAGE_LEVELS_MAX);
    if (writer->levels[level] == NULL) {
        writer->levels[level] = MEMORY_NEW(struct page_builder);
        writer->levels[level]->level = level;
    }
    while (!page_builder_add(writer->levels[level], record)) {
        promote_page(writer, level);
    }
}

void run_writer_add(struct run_writer *writer, const struct record *record)
{
    add_at_level(writer, 0, record);
    writer->run->record_count++;
    writer->run->tombstone_count += record->deleted;
}

bool run_writer_is_full(const struct run_writer *writer)
{
    return writer->waiting_count >= WAITING_PAGES_FULL;
}

static void cache_page(struct run_writer *writer, struct page page)
{
    uint64_t id = writer->run->cache_base + blob_writer_position(&writer->blob);
    struct cached_page *entry = page_cache_pin(writer->cache, id);

    page.blocks = slice_share(page.blocks, 0, page.blocks.size);
    page_cache_fill(writer->cache, entry, &page);
    page_cache_unpin(writer->cache, entry, false);
}

int run_writer_flush(struct run_writer *writer)
{
    int status = 0;

    for (size_t i = 0; i < writer->waiting_count; i++) {
        struct page *page = &writer->waiting[i];
        if (status != 0) {
            slice_release(&page->blocks);
            continue;
        }
        if (writer->keep_cached || page->level > 0) {
            cache_page(writer, *page);
        }
        status = blob_writer_append(&writer->blob, page->blocks);
    }
    writer->waiting_count = 0;
    return status;
}

int run_writer_finish(struct run_writer *writer, struct run **run)
{
    *run = NULL;
    if (writer->run->record_count == 0) {
        return 0;
    }
    int status = run_writer_flush(writer);
    if (status != 0) {
        return status;
    }

    uint32_t level = 0;
    for (; level + 1 < PAGE_LEVELS_MAX && writer->levels[level + 1] != NULL; level++) {
        promote_page(writer, level);
    }
    struct wire_writer root =
        wire_writer(writer->run->encoded_root, sizeof writer->run->encoded_root);
    finish_page(writer, level, &root);
    writer->run->encoded_root_size = root.size;
    ASSERT(decode_root(writer->run));

    status = run_writer_flush(writer);
    if (status == 0) {
        status = blob_writer_finish(&writer->blob, &writer->run->blob);
    }
    if (status == 0) {
        *run = writer->run;
        writer->run->references++;
    }
    return status;
}

void run_writer_destroy(struct run_writer *writer)
{
    for (size_t i = 0; i < writer->waiting_count; i++) {
        slice_release(&writer->waiting[i].blocks);
    }
    for (size_t i = 0; i < PAGE_LEVELS_MAX; i++) {
        free(writer->levels[i]);
    }
    blob_writer_abandon(&writer->blob);
    run_release(writer->run);
    free(writer);
}
