// A shard's ordered tree: a log-structured merge tree in erasure-coded segments.
//
//     active memtable  ->  frozen memtable  ->  runs[0]  ->  ...  ->  runs[n-1]
//     newest                                                          oldest
//
// The newest record of a key wins. A flush writes the frozen memtable as a run, so a checkpoint
// costs what changed. Merges join neighbouring runs, which keeps their number logarithmic. The
// manifest lists the runs; the journal stores it.
#pragma once

#include "fs/shard/tree/memtable.h"
#include "fs/shard/tree/run.h"

#define TREE_RUNS_MAX 24

struct tree {
    struct segment_owner *owner;
    struct page_cache *cache;
    struct memtable *active;
    struct memtable *frozen; // NULL unless a flush is due or under way
    struct run *runs[TREE_RUNS_MAX];
    size_t run_count;
    struct list retired; // replaced by merges, but perhaps still in the stored manifest
    bool stopped;        // makes flushes and merges give up
};

void tree_init(struct tree *tree, struct segment_owner *owner, struct page_cache *cache);
void tree_destroy(struct tree *tree);

void tree_encode_manifest(const struct tree *tree, struct wire_writer *writer);

// Loads the runs of a new tree, and holds their segments. Returns false if it is malformed.
bool tree_decode_manifest(struct tree *tree, struct wire_reader *reader);

// Frees the first `count` retired runs: those that the stored manifest is known to lack.
void tree_free_retired(struct tree *tree, size_t count);

// Sets the active memtable aside for a flush.
void tree_freeze(struct tree *tree);

// Writes the frozen memtable as the newest run. There must be room for one. After a failure it is
// still frozen, and the flush can be tried again.
int tree_flush(struct tree *tree);

// Does one merge, if any is due, and returns 1; otherwise 0, or an error. Several may run at once,
// and beside a flush.
int tree_merge(struct tree *tree);
