#include "fs/shard/store/batch.h"

#include "base/memory.h"

#define BATCH_MAGIC 0x6c6e726a // "jrnl"
#define BATCH_VERSION 1
#define CHECKED_FROM 8 // the checksum covers all that follows it

static uint32_t checksum(const uint8_t *bytes, size_t body_bytes, struct batch_place place)
{
    uint8_t name[16];
    struct wire_writer writer = wire_writer(name, sizeof name);

    wire_put_u64(&writer, place.segment);
    wire_put_u32(&writer, place.shard);
    wire_put_u32(&writer, place.block);
    uint32_t seed = (uint32_t)hash_keyed(place.map->secret, name, sizeof name);
    return hash_crc32c(seed, bytes + CHECKED_FROM, BATCH_HEADER_BYTES - CHECKED_FROM + body_bytes);
}

void batch_seal(struct slice blocks, size_t body_bytes, uint64_t first_sequence,
                struct batch_place place)
{
    struct wire_writer writer = wire_writer(blocks.data + CHECKED_FROM, blocks.size - CHECKED_FROM);

    wire_put_u32(&writer, BATCH_VERSION);
    wire_put_u32(&writer, (uint32_t)body_bytes);
    wire_put_u64(&writer, first_sequence);
    wire_reserve(&writer, body_bytes);
    wire_put_zeros(&writer, writer.capacity - writer.size);
    ASSERT(!writer.failed);

    writer = wire_writer(blocks.data, CHECKED_FROM);
    wire_put_u32(&writer, BATCH_MAGIC);
    wire_put_u32(&writer, checksum(blocks.data, body_bytes, place));
}

struct header {
    uint32_t checksum;
    uint32_t body_bytes;
    uint64_t first_sequence;
};

static bool decode_header(const uint8_t *block, struct header *header)
{
    struct wire_reader reader = wire_reader(block, BATCH_HEADER_BYTES);
    uint32_t magic = wire_get_u32(&reader);
    header->checksum = wire_get_u32(&reader);
    uint32_t version = wire_get_u32(&reader);
    header->body_bytes = wire_get_u32(&reader);
    header->first_sequence = wire_get_u64(&reader);
    return magic == BATCH_MAGIC && version == BATCH_VERSION;
}

uint32_t batch_peek(const uint8_t *block)
{
    struct header header;
    if (!decode_header(block, &header)) {
        return 0;
    }
    return (uint32_t)divide_up((uint64_t)BATCH_HEADER_BYTES + header.body_bytes, BLOCK_BYTES);
}

bool batch_open(const uint8_t *bytes, struct batch_place place, struct batch *batch)
{
    struct header header;

    if (!decode_header(bytes, &header)) {
        return false;
    }
    batch->first_sequence = header.first_sequence;
    if (header.checksum != checksum(bytes, header.body_bytes, place)) {
        return false;
    }
    batch->body = wire_reader(bytes + BATCH_HEADER_BYTES, header.body_bytes);
    batch->block_count = batch_peek(bytes);
    return true;
}

size_t journal_head_size_max(const struct journal_head *head)
{
    return 16 + head->manifest.size + head->sealed_count * (SEGMENT_ENCODED_MAX + 12);
}

void journal_head_encode(struct wire_writer *writer, const struct journal_head *head)
{
    wire_put_u64(writer, head->checkpoint_sequence);
    wire_put_blob(writer, head->manifest.data, head->manifest.size);
    wire_put_u32(writer, (uint32_t)head->sealed_count);
    for (size_t i = 0; i < head->sealed_count; i++) {
        segment_encode(writer, &head->sealed[i].segment);
        wire_put_u32(writer, head->sealed[i].block_count);
        wire_put_u64(writer, head->sealed[i].last_sequence);
    }
}

void journal_head_decode(struct wire_reader *reader, struct journal_head *head)
{
    *head = (struct journal_head){.checkpoint_sequence = wire_get_u64(reader)};
    struct wire_reader manifest = wire_get_blob(reader);
    head->manifest = slice_copy(manifest.next, manifest.remaining);

    uint32_t count = wire_get_u32(reader);
    while (head->sealed_count < count && !reader->failed) {
        head->sealed = memory_grow(head->sealed, head->sealed_count, sizeof *head->sealed);
        struct sealed_segment *sealed = &head->sealed[head->sealed_count++];
        segment_decode(reader, &sealed->segment);
        sealed->block_count = wire_get_u32(reader);
        sealed->last_sequence = wire_get_u64(reader);
    }
}

void journal_head_destroy(struct journal_head *head)
{
    slice_release(&head->manifest);
    free(head->sealed);
    *head = (struct journal_head){0};
}
