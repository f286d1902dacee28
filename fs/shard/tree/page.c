// u8 version, u8 level, u16 count, a u16 offset for each record, the records, and zeros.
#include "fs/shard/tree/page.h"

#include "base/hash.h"
#include "fs/shard/tree/memtable.h"

#define PAGE_VERSION 1
#define HEADER_BYTES 4
#define OFFSET_BYTES sizeof(uint16_t)
#define FILTER_PROBES 6

static size_t filter_bit(uint64_t hash, uint32_t probe, size_t filter_bytes)
{
    uint32_t position = (uint32_t)hash + probe * (uint32_t)(hash >> 32);
    return (size_t)((uint64_t)position * (filter_bytes * 8) >> 32);
}

struct page_pointer page_pointer_decode(struct wire_reader *reader)
{
    struct page_pointer pointer;

    pointer.first_block = wire_get_u64(reader);
    pointer.block_count = wire_get_u8(reader);
    pointer.checksums = wire_take(reader, pointer.block_count * sizeof(uint32_t));
    pointer.filter.size = reader->remaining;
    pointer.filter.data = wire_take(reader, reader->remaining);
    reader->failed |= pointer.block_count == 0 || pointer.block_count > PAGE_BLOCKS_MAX;
    return pointer;
}

bool page_pointer_may_hold(const struct page_pointer *pointer, uint64_t hash)
{
    for (uint32_t probe = 0; probe < FILTER_PROBES && pointer->filter.size > 0; probe++) {
        size_t bit = filter_bit(hash, probe, pointer->filter.size);
        if ((pointer->filter.data[bit / 8] & 1 << bit % 8) == 0) {
            return false;
        }
    }
    return true;
}

static inline struct wire_reader reader_at(const struct page *page, uint32_t index)
{
    struct wire_reader reader = wire_reader(page->blocks.data, page->blocks.size);
    struct wire_reader offsets = reader;

    wire_take(&offsets, HEADER_BYTES + index * OFFSET_BYTES);
    wire_take(&reader, wire_get_u16(&offsets));
    return reader;
}

bool page_open(struct page *page, struct slice blocks)
{
    struct wire_reader reader = wire_reader(blocks.data, blocks.size);
    uint8_t version = wire_get_u8(&reader);
    struct bytes previous = {0};

    page->blocks = blocks;
    page->level = wire_get_u8(&reader);
    page->count = wire_get_u16(&reader);
    if (version != PAGE_VERSION || page->level >= PAGE_LEVELS_MAX || page->count == 0 ||
        page->count > PAGE_RECORDS_MAX) {
        return false;
    }
    for (uint32_t i = 0; i < page->count; i++) {
        reader = reader_at(page, i);
        struct record record = record_decode(&reader);
        if (reader.failed || bytes_compare(previous, record.key) >= 0) {
            return false;
        }
        reader = wire_reader(record.value.data, record.value.size);
        if (page->level > 0 && (page_pointer_decode(&reader), reader.failed)) {
            return false;
        }
        previous = record.key;
    }
    return true;
}

struct record page_record(const struct page *page, uint32_t index)
{
    struct wire_reader reader = reader_at(page, index);
    return record_decode(&reader);
}

struct page_pointer page_child(const struct page *page, uint32_t index)
{
    struct bytes value = page_record(page, index).value;
    struct wire_reader reader = wire_reader(value.data, value.size);
    return page_pointer_decode(&reader);
}

uint32_t page_search(const struct page *page, struct bytes key)
{
    uint32_t low = 0;
    uint32_t high = page->count;

    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (bytes_compare(page_record(page, middle).key, key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool page_builder_add(struct page_builder *builder, const struct record *record)
{
    size_t size = builder->size + record_encoded_size(record);
    size_t page_bytes = HEADER_BYTES + (builder->count + 1) * OFFSET_BYTES + size;

    if (builder->count == PAGE_RECORDS_MAX ||
        (builder->count > 0 && page_bytes > PAGE_TARGET_BYTES)) {
        return false;
    }
    struct wire_writer writer =
        wire_writer(builder->records + builder->size, sizeof builder->records - builder->size);
    record_encode(&writer, record);
    ASSERT(!writer.failed);
    builder->offsets[builder->count++] = (uint16_t)builder->size;
    builder->size = size;
    return true;
}

static void encode_filter(const struct page *page, struct wire_writer *writer)
{
    uint8_t filter[PAGE_FILTER_BYTES_MAX] = {0};
    size_t size = divide_up((uint64_t)page->count * PAGE_FILTER_BITS_PER_KEY, 8);

    for (uint32_t i = 0; i < page->count; i++) {
        uint64_t hash = memtable_hash(page_record(page, i).key);
        for (uint32_t probe = 0; probe < FILTER_PROBES; probe++) {
            size_t bit = filter_bit(hash, probe, size);
            filter[bit / 8] |= (uint8_t)(1 << bit % 8);
        }
    }
    wire_put_bytes(writer, filter, size);
}

struct page page_builder_finish(struct page_builder *builder, uint64_t first_block,
                                struct wire_writer *pointer)
{
    size_t start = HEADER_BYTES + builder->count * OFFSET_BYTES;
    struct page page = {
        .blocks = slice_allocate(round_up(start + builder->size, BLOCK_BYTES)),
        .level = builder->level,
        .count = builder->count,
    };
    struct wire_writer writer = wire_writer(page.blocks.data, page.blocks.size);

    wire_put_u8(&writer, PAGE_VERSION);
    wire_put_u8(&writer, (uint8_t)page.level);
    wire_put_u16(&writer, (uint16_t)page.count);
    for (uint32_t i = 0; i < page.count; i++) {
        wire_put_u16(&writer, (uint16_t)(start + builder->offsets[i]));
    }
    wire_put_bytes(&writer, builder->records, builder->size);
    wire_put_zeros(&writer, writer.capacity - writer.size);
    builder->count = 0;
    builder->size = 0;

    wire_put_u64(pointer, first_block);
    wire_put_u8(pointer, (uint8_t)(page.blocks.size / BLOCK_BYTES));
    for (size_t offset = 0; offset < page.blocks.size; offset += BLOCK_BYTES) {
        wire_put_u32(pointer, hash_crc32c(0, page.blocks.data + offset, BLOCK_BYTES));
    }
    if (page.level == 0) {
        encode_filter(&page, pointer);
    }
    return page;
}
