// A run: sorted records that never change, as a B-tree of pages in one blob.
#pragma once

#include "ec/blob.h"
#include "fs/shard/tree/page_cache.h"

struct run {
    struct blob blob;
    uint64_t record_count;
    uint64_t tombstone_count;
    struct page_pointer root;
    uint8_t encoded_root[PAGE_POINTER_ENCODED_MAX];
    size_t encoded_root_size;

    uint64_t cache_base; // from page_cache_new_run()
    uint32_t references;
    bool merging;    // it is an input of a merge in progress
    bool is_doubted; // it is damaged or on a leaving drive, and a merge must write it again
    bool retired;    // a merge has replaced it, and its blocks may be gone
    struct list_link link;
};

void run_encode(struct wire_writer *writer, const struct run *run);

// Returns a run with one reference, or NULL.
struct run *run_decode(struct wire_reader *reader, struct page_cache *cache);
void run_release(struct run *run);

// Writes records, given in order, as a new run. Adding never blocks.
struct run_writer;

// With `keep_cached`, the pages enter the cache as they are made.
struct run_writer *run_writer_create(struct segment_owner *owner, struct page_cache *cache,
                                     bool keep_cached);
void run_writer_add(struct run_writer *writer, const struct record *record);

// Whether enough pages are waiting that it is time for run_writer_flush().
bool run_writer_is_full(const struct run_writer *writer);
int run_writer_flush(struct run_writer *writer);

// Makes the run durable, and sets `*run`: to NULL, if it has no records.
int run_writer_finish(struct run_writer *writer, struct run **run);

// Unless the writer has finished, this also frees what it wrote.
void run_writer_destroy(struct run_writer *writer);
