#include "base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/shard.h"
#include "tests/fuzz/tree.h"
#include "tests/support/test.h"

#define PAGES_MAX 8
#define SEED_BYTES (8 * KIB)

static struct wire_reader pages[PAGES_MAX];

static void read_once(struct tree_reader *reader)
{
    struct tree_scan scan;
    struct record record;
    struct record found;
    struct key previous = {0};

    tree_scan_begin(&scan, reader, (struct bytes){0}, (struct bytes){0});
    while (tree_scan_next(&scan, &record)) {
        CHECK(bytes_compare(key_bytes(&previous), record.key) < 0);
        key_copy(&previous, record.key);
        tree_get(reader, record.key, &found);
    }
}

void tree_read_all(struct tree *tree, page_loader load)
{
    struct tree_reader reader = {.tree = tree};

    do {
        read_once(&reader);
    } while (tree_reader_has_missed(&reader) && load(&reader) == 0);
    tree_reader_unpin(&reader, true);
}

static int load_from_input(struct tree_reader *reader)
{
    uint64_t block = reader->missed_page.first_block;
    struct page page;

    if (block >= PAGES_MAX) {
        return -EIO;
    }
    struct slice bytes = slice_copy(pages[block].next, pages[block].remaining);
    if (!page_open(&page, bytes)) {
        slice_release(&bytes);
        return -EIO;
    }
    struct page_cache *cache = reader->tree->cache;
    struct cached_page *entry = page_cache_pin(cache, reader->missed_run->cache_base + block);
    page_cache_fill(cache, entry, &page);
    page_cache_unpin(cache, entry, false);
    reader->missed_run = NULL;
    return 0;
}

void pages_run(struct wire_reader input)
{
    struct wire_reader root = wire_get_blob(&input);
    struct page_cache *cache = page_cache_create(MIB);
    struct run *run = MEMORY_NEW(struct run);
    struct tree tree;

    run->references = 1;
    run->cache_base = page_cache_new_run(cache);
    run->root = page_pointer_decode(&root);
    for (size_t i = 0; i < PAGES_MAX; i++) {
        pages[i] = wire_get_blob(&input);
    }
    tree_init(&tree, NULL, cache);
    tree.runs[tree.run_count++] = run;
    if (!root.failed) {
        tree_read_all(&tree, load_from_input);
    }
    tree_destroy(&tree);
    page_cache_destroy(cache);
}

// Appends the builder's page without its padding, and returns a pointer to it in `pointer`.
static void put_page(struct wire_writer *writer, struct page_builder *builder, uint64_t block,
                     struct wire_writer *pointer)
{
    size_t size = 4 + builder->count * sizeof(uint16_t) + builder->size;
    struct page page = page_builder_finish(builder, block, pointer);

    wire_put_blob(writer, page.blocks.data, size);
    slice_release(&page.blocks);
}

// Two leaves under a root.
void pages_seed(void)
{
    struct page_builder *leaf = MEMORY_NEW(struct page_builder);
    struct page_builder *parent = MEMORY_NEW(struct page_builder);
    uint8_t page_bytes[SEED_BYTES];
    uint8_t pointer_bytes[PAGE_POINTER_ENCODED_MAX];
    struct wire_writer run = wire_writer(page_bytes, sizeof page_bytes);
    struct wire_writer pointer;
    uint8_t key[] = "a key of two words";
    struct record record = {.key = {key, sizeof key}};

    parent->level = 1;
    for (uint64_t block = 0; block < 2; block++) {
        for (int i = 0; i < 3; i++) {
            key[sizeof key - 1]++;
            record.deleted = i == 1;
            record.value = (struct bytes){key, record.deleted ? 0 : 4};
            CHECK(page_builder_add(leaf, &record));
        }
        pointer = wire_writer(pointer_bytes, sizeof pointer_bytes);
        put_page(&run, leaf, block, &pointer);
        record.value = (struct bytes){pointer.start, pointer.size};
        CHECK(page_builder_add(parent, &record));
    }
    pointer = wire_writer(pointer_bytes, sizeof pointer_bytes);
    put_page(&run, parent, 2, &pointer);

    uint8_t bytes[SEED_BYTES];
    struct wire_writer seed = wire_writer(bytes, sizeof bytes);
    wire_put_blob(&seed, pointer.start, pointer.size);
    wire_put_bytes(&seed, run.start, run.size);
    fuzz_emit_written(&seed);
    free(parent);
    free(leaf);
}
