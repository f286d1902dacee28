#include "fs/shard/tree/tree.h"

void tree_init(struct tree *tree, struct segment_owner *owner, struct page_cache *cache)
{
    *tree = (struct tree){.owner = owner, .cache = cache, .active = memtable_create()};
}

void tree_destroy(struct tree *tree)
{
    memtable_destroy(tree->active);
    memtable_destroy(tree->frozen);
    for (size_t i = 0; i < tree->run_count; i++) {
        run_release(tree->runs[i]);
    }
    LIST_FOR_EACH_SAFE (link, &tree->retired) {
        run_release(CONTAINER_OF(link, struct run, link));
    }
}

void tree_encode_manifest(const struct tree *tree, struct wire_writer *writer)
{
    wire_put_u32(writer, (uint32_t)tree->run_count);
    for (size_t i = 0; i < tree->run_count; i++) {
        run_encode(writer, tree->runs[i]);
    }
}

bool tree_decode_manifest(struct tree *tree, struct wire_reader *reader)
{
    uint32_t count = wire_get_u32(reader);

    if (reader->failed || count > TREE_RUNS_MAX) {
        return false;
    }
    while (tree->run_count < count) {
        struct run *run = run_decode(reader, tree->cache);
        if (run == NULL) {
            return false;
        }
        blob_hold(tree->owner, &run->blob);
        tree->runs[tree->run_count++] = run;
    }
    return true;
}

void tree_free_retired(struct tree *tree, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct run *run = CONTAINER_OF(list_take_first(&tree->retired), struct run, link);
        blob_free(tree->owner, &run->blob);
        run_release(run);
    }
}

void tree_freeze(struct tree *tree)
{
    ASSERT(tree->frozen == NULL);
    tree->frozen = tree->active;
    tree->active = memtable_create();
}
