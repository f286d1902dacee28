#include "ec/blob.h"

#include "base/memory.h"
#include "ec/stripe.h"

// Every stripe of a blob has this many rows, so that a block's place is a matter of arithmetic.
#define STRIPE_ROWS 16
#define FAILED_STRIPES_MAX 8

// Only the last stripe may be short, so a writer holds back enough for the widest.
#define PENDING_BYTES_MAX (MAP_DATA_PIECES_MAX * STRIPE_ROWS * BLOCK_BYTES)

static size_t stripe_blocks(const struct segment *segment)
{
    return (size_t)segment->data_pieces * STRIPE_ROWS;
}

uint64_t blob_writer_position(const struct blob_writer *writer)
{
    return writer->blob.block_count + writer->pending.size / BLOCK_BYTES;
}

static int open_part(struct blob_writer *writer)
{
    struct blob *blob = &writer->blob;
    struct blob_part part = {.first_block = blob->block_count};

    // A small blob takes fewer chunks, and fewer writes, as plain copies. It is known to be small
    // if all of it is still pending.
    bool is_small = blob->block_count == 0 && writer->pending.size <= PENDING_BYTES_MAX;
    int status = segment_create(writer->owner, CHUNK_CLASS_TREE, is_small ? 1 : MAP_DATA_PIECES_MAX,
                                &part.segment);
    if (status == 0) {
        blob->parts = memory_grow(blob->parts, blob->part_count, sizeof part);
        blob->parts[blob->part_count++] = part;
        writer->next_row = 0;
        writer->last_part_is_open = true;
    }
    return status;
}

// Writes the start of what is pending as one stripe of the open part.
static int write_stripe(struct blob_writer *writer)
{
    struct ec *ec = writer->owner->ec;
    struct blob *blob = &writer->blob;
    const struct segment *segment = &blob->parts[blob->part_count - 1].segment;
    size_t size = min_u64(writer->pending.size, stripe_blocks(segment) * BLOCK_BYTES);
    struct payload data = {0};

    payload_append_range(&data, &writer->pending, 0, size);
    int status = stripe_write(ec, segment, writer->next_row, STRIPE_ROWS, &data, NULL);
    payload_release(&data);

    if (status != 0) {
        writer->last_part_is_open = false;
        if (writer->next_row == 0) {
            segment_free(writer->owner, segment);
            blob->part_count--;
        }
        return status;
    }
    payload_append_range(&data, &writer->pending, size, writer->pending.size - size);
    payload_release(&writer->pending);
    writer->pending = data;
    blob->block_count += size / BLOCK_BYTES;
    writer->next_row += STRIPE_ROWS;
    writer->last_part_is_open = writer->next_row < cluster_view_map(ec_view(ec))->chunk_blocks;
    return 0;
}

// Writes until no more than `keep_bytes` are pending.
static int drain(struct blob_writer *writer, size_t keep_bytes)
{
    int failures = 0;

    while (writer->pending.size > keep_bytes) {
        int status = writer->last_part_is_open ? 0 : open_part(writer);
        if (status != 0) {
            return status;
        }
        status = write_stripe(writer);
        if (status == -ESTALE || (status != 0 && ++failures == FAILED_STRIPES_MAX)) {
            return status;
        }
    }
    return 0;
}

int blob_writer_append(struct blob_writer *writer, struct slice blocks)
{
    ASSERT(blocks.size % BLOCK_BYTES == 0);
    payload_append(&writer->pending, blocks);
    return drain(writer, PENDING_BYTES_MAX);
}

int blob_writer_finish(struct blob_writer *writer, struct blob *blob)
{
    int status = drain(writer, 0);
    if (status == 0) {
        *blob = writer->blob;
        writer->blob = (struct blob){0};
    }
    return status;
}

void blob_writer_abandon(struct blob_writer *writer)
{
    payload_release(&writer->pending);
    blob_free(writer->owner, &writer->blob);
    blob_destroy(&writer->blob);
}

static const struct blob_part *find_part(const struct blob *blob, uint64_t block)
{
    size_t low = 0;
    size_t high = blob->part_count;

    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (blob->parts[middle].first_block <= block) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return &blob->parts[low];
}

int blob_read(struct ec *ec, const struct blob *blob, uint64_t first_block, size_t block_count,
              const uint32_t *checksums, struct slice *blocks)
{
    struct payload whole = {0};
    int status = 0;

    if (first_block > blob->block_count || block_count > blob->block_count - first_block) {
        return -EIO;
    }
    for (size_t done = 0; done < block_count && status == 0;) {
        const struct blob_part *part = find_part(blob, first_block + done);
        uint64_t block = first_block + done - part->first_block;
        uint64_t stripe = block / stripe_blocks(&part->segment);
        struct stripe_range range = {
            .piece = (uint32_t)(block % stripe_blocks(&part->segment) / STRIPE_ROWS),
            .first_row = (uint32_t)(stripe * STRIPE_ROWS + block % STRIPE_ROWS),
            .rows = (uint32_t)min_u64(block_count - done, STRIPE_ROWS - block % STRIPE_ROWS),
            .checksums = checksums + done,
        };
        struct slice column = {0};

        status = stripe_read(ec, &part->segment, range, &column);
        payload_append(&whole, column);
        done += range.rows;
    }
    if (status == 0) {
        *blocks = payload_flatten(&whole, 0, whole.size);
    }
    payload_release(&whole);
    return status;
}

void blob_encode(struct wire_writer *writer, const struct blob *blob)
{
    wire_put_u64(writer, blob->block_count);
    wire_put_u32(writer, (uint32_t)blob->part_count);
    for (size_t i = 0; i < blob->part_count; i++) {
        wire_put_u64(writer, blob->parts[i].first_block);
        segment_encode(writer, &blob->parts[i].segment);
    }
}

void blob_decode(struct wire_reader *reader, struct blob *blob)
{
    *blob = (struct blob){.block_count = wire_get_u64(reader)};
    uint32_t count = wire_get_u32(reader);

    reader->failed |= count == 0;
    for (uint32_t i = 0; i < count && !reader->failed; i++) {
        struct blob_part part = {.first_block = wire_get_u64(reader)};
        segment_decode(reader, &part.segment);
        reader->failed |=
            i == 0 ? part.first_block != 0 : part.first_block <= blob->parts[i - 1].first_block;
        blob->parts = memory_grow(blob->parts, blob->part_count, sizeof part);
        blob->parts[blob->part_count++] = part;
    }
}

void blob_hold(struct segment_owner *owner, const struct blob *blob)
{
    for (size_t i = 0; i < blob->part_count; i++) {
        segment_hold(owner, blob->parts[i].segment.id);
    }
}

void blob_free(struct segment_owner *owner, const struct blob *blob)
{
    for (size_t i = 0; i < blob->part_count; i++) {
        segment_free(owner, &blob->parts[i].segment);
    }
}

void blob_destroy(struct blob *blob)
{
    free(blob->parts);
    *blob = (struct blob){0};
}
