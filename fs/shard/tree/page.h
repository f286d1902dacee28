// A page of a run: sorted records in whole blocks.
//
// A leaf, at level 0, holds the tree's records. A page above it holds one record for each child:
// the child's last key, and a struct page_pointer.
#pragma once

#include "base/buffer.h"
#include "fs/shard/tree/record.h"

#define PAGE_TARGET_BYTES (16 * KIB) // a page with one large record is larger
#define PAGE_BLOCKS_MAX 10
#define PAGE_RECORDS_MAX 512
#define PAGE_LEVELS_MAX 8
#define PAGE_FILTER_BITS_PER_KEY 10
#define PAGE_FILTER_BYTES_MAX (PAGE_RECORDS_MAX * PAGE_FILTER_BITS_PER_KEY / 8)
#define PAGE_POINTER_ENCODED_MAX (9 + 4 * PAGE_BLOCKS_MAX + PAGE_FILTER_BYTES_MAX)

struct page_pointer {
    uint64_t first_block; // in the run's blob
    uint32_t block_count;
    const uint8_t *checksums; // a little-endian CRC32C for each block
    struct bytes filter;      // a Bloom filter of a leaf's keys; empty for other pages
};

// A pointer takes up the rest of the reader, and refers to its bytes.
struct page_pointer page_pointer_decode(struct wire_reader *reader);

// False only if the page has no key with this memtable_hash().
bool page_pointer_may_hold(const struct page_pointer *pointer, uint64_t hash);

struct page {
    struct slice blocks;
    uint32_t level;
    uint32_t count;
};

// Checks all of the page's structure, so that the calls below cannot fail.
bool page_open(struct page *page, struct slice blocks);

struct record page_record(const struct page *page, uint32_t index);
struct page_pointer page_child(const struct page *page, uint32_t index);

// The index of the first record at or above `key`, or the count.
uint32_t page_search(const struct page *page, struct bytes key);

// Zero it, and set `level`.
struct page_builder {
    uint32_t level;
    uint32_t count;
    size_t size;
    uint16_t offsets[PAGE_RECORDS_MAX];
    uint8_t records[PAGE_BLOCKS_MAX * BLOCK_BYTES];
};

// An empty builder takes any record. Returns false if the page is too full for this one.
bool page_builder_add(struct page_builder *builder, const struct record *record);

// Makes the page, empties the builder, and encodes a pointer to the page at `first_block`.
struct page page_builder_finish(struct page_builder *builder, uint64_t first_block,
                                struct wire_writer *pointer);
