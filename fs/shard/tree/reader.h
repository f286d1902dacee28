// Reads a tree without ever blocking.
//
// When a page is not in the cache, the reader notes the miss, and from then on finds nothing. Its
// caller discards what it has worked out, calls tree_reader_load(), which blocks, and starts again.
// Loaded pages stay pinned, so the attempts end. The last one sees the tree at a single instant,
// which is what makes a transaction atomic without locks.
//
// Records point into the tree, and are valid until the fiber blocks.
#pragma once

#include "fs/shard/tree/tree.h"

// Zero it, and set `tree`.
struct tree_reader {
    struct tree *tree;
    uint64_t newest_sequence; // among the records that it has met in memory, tombstones included

    struct run *missed_run; // NULL unless it has missed
    struct page_pointer missed_page;
    struct cached_page **pins;
    size_t pin_count;
};

static inline bool tree_reader_has_missed(const struct tree_reader *reader)
{
    return reader->missed_run != NULL;
}

// Loads the missed page. Call it before blocking for anything else. It fails with -EHOSTDOWN if the
// page is out of reach for now, and with -EIO if it is lost.
int tree_reader_load(struct tree_reader *reader);

// Unpins the loaded pages. With `forget`, leaves among them are also dropped from the cache.
void tree_reader_unpin(struct tree_reader *reader, bool forget);

// Finds a record that is not deleted.
bool tree_get(struct tree_reader *reader, struct bytes key, struct record *record);

// False only if none of these runs has a record of the key. It reads no leaves.
bool tree_runs_may_hold(struct tree_reader *reader, struct run *const *runs, size_t count,
                        struct bytes key);

// One memtable or run, and a place in it.
struct tree_cursor {
    bool valid;
    struct record record;
    struct memtable_entry *entry;
    struct run *run;
    uint32_t top_level;
    const struct page *pages[PAGE_LEVELS_MAX];
    uint32_t indexes[PAGE_LEVELS_MAX];
};

// Yields the newest record of each key in a range, in order, tombstones too.
struct tree_scan {
    struct tree_reader *reader;
    struct bytes first;
    struct bytes end; // empty for no limit
    struct bytes last_key;
    size_t cursor_count;
    struct tree_cursor cursors[2 + TREE_RUNS_MAX];
};

// Scans the whole tree from `first` up to, but not including, `end`, which must outlive the scan.
void tree_scan_begin(struct tree_scan *scan, struct tree_reader *reader, struct bytes first,
                     struct bytes end);

// Scans only one memtable, which may be NULL, and the given runs, newest first.
void tree_scan_begin_among(struct tree_scan *scan, struct tree_reader *reader, struct bytes first,
                           const struct memtable *memtable, struct run *const *runs, size_t count);

// Returns false at the end, and after a miss.
bool tree_scan_next(struct tree_scan *scan, struct record *record);
