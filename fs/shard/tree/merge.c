// Flushes and merges: both copy the newest records of some sources into a new run.
#include "base/counters.h"
#include "base/memory.h"
#include "fs/shard/tree/reader.h"

// A merge joins at least this many runs, each at most GROWTH times the newer ones together.
#define MERGE_WIDTH 4
#define GROWTH 2

// With this many runs, the newest are merged whatever their sizes.
#define CROWDED 12

// Once this share of all records are tombstones, one merge of everything frees what they hide.
#define TOMBSTONE_SHARE 4

#define RECORDS_PER_TURN 1024

struct merge {
    struct tree *tree;
    const struct memtable *memtable;
    struct run *inputs[TREE_RUNS_MAX];
    size_t input_count;
    struct tree_reader reader;
    struct run_writer *writer;
    struct key next;
    bool done;
};

static size_t position_of(const struct tree *tree, const struct run *run)
{
    size_t position = 0;
    while (tree->runs[position] != run) {
        position++;
    }
    return position;
}

// Copies records until it needs a page, the writer needs a flush, or others need the core.
static size_t copy_some(struct merge *merge)
{
    const struct tree *tree = merge->tree;
    struct tree_reader *reader = &merge->reader;
    size_t first_older =
        merge->input_count > 0 ? position_of(tree, merge->inputs[0]) + merge->input_count : 0;
    struct tree_scan scan;
    struct record record;
    size_t copied = 0;

    tree_scan_begin_among(&scan, reader, key_bytes(&merge->next), merge->memtable, merge->inputs,
                          merge->input_count);
    while (copied < RECORDS_PER_TURN && !run_writer_is_full(merge->writer)) {
        if (!tree_scan_next(&scan, &record)) {
            merge->done = !tree_reader_has_missed(reader);
            break;
        }
        // A tombstone with nothing below it to hide can go.
        bool needed =
            !record.deleted || tree_runs_may_hold(reader, &tree->runs[first_older],
                                                  tree->run_count - first_older, record.key);
        if (tree_reader_has_missed(reader)) {
            break;
        }
        if (needed) {
            run_writer_add(merge->writer, &record);
        }
        key_after(&merge->next, record.key);
        copied++;
    }
    return copied;
}

static int copy_all(struct merge *merge, struct run **output)
{
    // Every input's current leaf must be in memory at once, with the pages above it.
    const size_t pins_max = (size_t)4 * TREE_RUNS_MAX;
    int status = 0;

    while (status == 0 && !merge->done) {
        size_t copied = copy_some(merge);
        if (tree_reader_has_missed(&merge->reader)) {
            status = tree_reader_load(&merge->reader);
        } else {
            status = run_writer_flush(merge->writer);
            fiber_yield();
        }
        if (copied > 0 && merge->reader.pin_count > pins_max) {
            tree_reader_unpin(&merge->reader, true);
        }
        status = merge->tree->stopped ? -ESTALE : status;
    }
    tree_reader_unpin(&merge->reader, true);
    return status != 0 ? status : run_writer_finish(merge->writer, output);
}

// Writes the new run, and puts it in the place of the inputs.
static int run_merge(struct merge *merge, uint64_t size_bytes)
{
    struct tree *tree = merge->tree;
    struct run *output = NULL;

    merge->reader.tree = tree;
    merge->writer = run_writer_create(tree->owner, tree->cache,
                                      size_bytes < page_cache_budget(tree->cache) / 4);
    int status = copy_all(merge, &output);
    run_writer_destroy(merge->writer);
    if (status != 0) {
        return status;
    }

    size_t first = merge->input_count > 0 ? position_of(tree, merge->inputs[0]) : 0;
    size_t older = tree->run_count - first - merge->input_count;
    size_t added = output != NULL;

    ASSERT(first + added + older <= TREE_RUNS_MAX);
    memmove(&tree->runs[first + added], &tree->runs[first + merge->input_count],
            older * sizeof(struct run *));
    tree->run_count = first + added + older;
    if (output != NULL) {
        tree->runs[first] = output;
    }
    for (size_t i = 0; i < merge->input_count; i++) {
        merge->inputs[i]->retired = true;
        list_append(&tree->retired, &merge->inputs[i]->link);
    }
    return 0;
}

int tree_flush(struct tree *tree)
{
    struct merge merge = {.tree = tree, .memtable = tree->frozen};
    int status = run_merge(&merge, 0);

    if (status == 0) {
        memtable_destroy(tree->frozen);
        tree->frozen = NULL;
    }
    return status;
}

// How many runs from `first` on are free to merge and, if `by_size`, of fitting sizes.
static size_t count_mergeable(const struct tree *tree, size_t first, bool by_size)
{
    uint64_t blocks = 0;
    size_t end = first;

    for (; end < tree->run_count && !tree->runs[end]->merging; end++) {
        uint64_t next = tree->runs[end]->blob.block_count;
        if (by_size && end > first && next > GROWTH * blocks) {
            break;
        }
        blocks += next;
    }
    return end - first;
}

static bool is_full_of_tombstones(const struct tree *tree)
{
    uint64_t records = 0;
    uint64_t tombstones = 0;

    for (size_t i = 0; i < tree->run_count; i++) {
        records += tree->runs[i]->record_count;
        tombstones += tree->runs[i]->tombstone_count;
    }
    return tombstones > records / TOMBSTONE_SHARE;
}

// Returns the number of runs to merge, which may be 0.
static size_t choose_inputs(const struct tree *tree, size_t *first)
{
    size_t idle = count_mergeable(tree, 0, false);

    for (*first = 0; *first < tree->run_count && tree->run_count < CROWDED; ++*first) {
        if (tree->runs[*first]->is_doubted && !tree->runs[*first]->merging) {
            return 1;
        }
    }
    *first = 0;
    if (idle == tree->run_count && is_full_of_tombstones(tree)) {
        return idle;
    }
    for (size_t start = 0; start < tree->run_count; start++) {
        size_t count = count_mergeable(tree, start, true);
        if (count >= MERGE_WIDTH) {
            *first = start;
            return count;
        }
    }
    return tree->run_count >= CROWDED && idle > 1 ? min_u64(idle, MERGE_WIDTH) : 0;
}

int tree_merge(struct tree *tree)
{
    struct merge merge = {.tree = tree};
    uint64_t size_bytes = 0;
    size_t first;

    merge.input_count = choose_inputs(tree, &first);
    if (merge.input_count == 0) {
        return 0;
    }
    for (size_t i = 0; i < merge.input_count; i++) {
        merge.inputs[i] = tree->runs[first + i];
        merge.inputs[i]->merging = true;
        size_bytes += merge.inputs[i]->blob.block_count * BLOCK_BYTES;
    }
    int status = run_merge(&merge, size_bytes);
    for (size_t i = 0; i < merge.input_count; i++) {
        merge.inputs[i]->merging = false;
        // One that cannot be read must not keep all other merges waiting.
        merge.inputs[i]->is_doubted &= status != -EIO;
    }
    counter_add(COUNTER_MERGES, status == 0);
    return status == 0 ? 1 : status;
}
