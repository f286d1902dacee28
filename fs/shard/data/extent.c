#include "fs/shard/data/extent.h"

enum extent_kind {
    EXTENT_INLINE = 1,
    EXTENT_IN_SEGMENT,
};

uint32_t extent_blocks(const struct extent *extent)
{
    return extent->segment != 0 ? (uint32_t)divide_up(extent->skip + extent->length, BLOCK_BYTES)
                                : 0;
}

static size_t contents_bytes(const struct extent *extent)
{
    return extent->segment != 0 ? extent_blocks(extent) * sizeof(uint32_t) : extent->length;
}

struct extent extent_cut(const struct extent *extent, uint64_t from, uint64_t to)
{
    struct extent part = *extent;

    part.offset = max_u64(from, extent->offset);
    to = min_u64(to, extent_end(extent));
    ASSERT(part.offset < to);
    part.length = (uint32_t)(to - part.offset);

    size_t dropped = part.offset - extent->offset;
    if (extent->segment == 0) {
        part.contents += dropped;
    } else {
        size_t blocks = (extent->skip + dropped) / BLOCK_BYTES;
        part.row += (uint32_t)blocks;
        part.skip = (uint16_t)((extent->skip + dropped) % BLOCK_BYTES);
        part.contents += blocks * sizeof(uint32_t);
    }
    return part;
}

void extent_encode(struct wire_writer *writer, const struct extent *extent)
{
    wire_put_u8(writer, extent->segment != 0 ? EXTENT_IN_SEGMENT : EXTENT_INLINE);
    wire_put_u32(writer, extent->length);
    if (extent->segment != 0) {
        wire_put_u64(writer, extent->segment);
        wire_put_u8(writer, extent->piece);
        wire_put_u32(writer, extent->row);
        wire_put_u16(writer, extent->skip);
    }
    wire_put_bytes(writer, extent->contents, contents_bytes(extent));
}

void extent_decode(struct wire_reader *reader, struct extent *extent)
{
    uint8_t kind = wire_get_u8(reader);

    *extent = (struct extent){.length = wire_get_u32(reader)};
    if (kind == EXTENT_IN_SEGMENT) {
        extent->segment = wire_get_u64(reader);
        extent->piece = wire_get_u8(reader);
        extent->row = wire_get_u32(reader);
        extent->skip = wire_get_u16(reader);
        reader->failed |= extent->segment == 0 || extent->length > EXTENT_BYTES_MAX ||
                          extent->skip >= BLOCK_BYTES;
    } else {
        reader->failed |= kind != EXTENT_INLINE || extent->length > EXTENT_INLINE_MAX;
    }
    reader->failed |= extent->length == 0;
    extent->contents = wire_take(reader, contents_bytes(extent));
}

int extent_read(struct ec *ec, const struct segment *segment, const struct extent *extent,
                struct slice *data)
{
    uint32_t checksums[EXTENT_BLOCKS_MAX];
    struct wire_reader stored = wire_reader(extent->contents, contents_bytes(extent));
    struct stripe_range range = {extent->piece, extent->row, extent_blocks(extent), checksums};
    struct slice blocks = {0};

    if (extent->piece >= segment->data_pieces) {
        return -EIO;
    }
    for (uint32_t i = 0; i < range.rows; i++) {
        checksums[i] = wire_get_u32(&stored);
    }
    int status = stripe_read(ec, segment, range, &blocks);
    if (status == 0) {
        *data = slice_share(blocks, extent->skip, extent->length);
        slice_release(&blocks);
    }
    return status;
}

int placed_stripe_write(struct ec *ec, const struct reservation *reservation,
                        const struct payload *data, struct wire_writer *encoded)
{
    uint32_t checksums[PLACED_CHECKSUMS_MAX];
    size_t count = (size_t)reservation->rows * segment_width(&reservation->segment);

    ASSERT(count <= PLACED_CHECKSUMS_MAX);
    int status = stripe_write(ec, &reservation->segment, reservation->first_row, reservation->rows,
                              data, checksums);
    wire_put_u64(encoded, reservation->segment.id);
    wire_put_u32(encoded, reservation->first_row);
    wire_put_u32(encoded, reservation->rows);
    wire_put_u32(encoded, (uint32_t)(count * sizeof(uint32_t)));
    for (size_t i = 0; i < count; i++) {
        wire_put_u32(encoded, checksums[i]);
    }
    return status;
}

void placed_stripe_decode(struct wire_reader *reader, struct placed_stripe *stripe)
{
    stripe->segment = wire_get_u64(reader);
    stripe->first_row = wire_get_u32(reader);
    stripe->rows = wire_get_u32(reader);
    stripe->checksums = wire_get_blob(reader);
    reader->failed |= stripe->checksums.remaining > PLACED_CHECKSUMS_MAX * sizeof(uint32_t);
}
