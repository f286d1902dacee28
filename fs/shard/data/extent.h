// Where a file's bytes are. Shards store these, and send them to clients.
#pragma once

#include "ec/stripe.h"
#include "fs/shard/types.h"

// Bounds the search for the extents of a range, and the checksums that a split rewrites.
#define EXTENT_BYTES_MAX (256 * KIB)
#define EXTENT_BLOCKS_MAX (EXTENT_BYTES_MAX / BLOCK_BYTES + 1)
#define EXTENT_INLINE_MAX (32 * KIB)
#define EXTENT_ENCODED_MAX (16 + EXTENT_INLINE_MAX)

// A range of a file, held inline or in consecutive blocks of one piece of a segment. It refers to
// the bytes that it was decoded from.
struct extent {
    uint64_t offset;
    uint32_t length;
    uint64_t segment; // 0 if inline
    uint8_t piece;
    uint32_t row;
    uint16_t skip; // bytes of the first block that come before the extent
    // The bytes themselves if inline, and otherwise a little-endian CRC32C for each block.
    const uint8_t *contents;
};

static inline uint64_t extent_end(const struct extent *extent)
{
    return extent->offset + extent->length;
}

// The blocks of its segment that it keeps alive.
uint32_t extent_blocks(const struct extent *extent);

// The part within the file offsets [from, to), which must overlap it.
struct extent extent_cut(const struct extent *extent, uint64_t from, uint64_t to);

// The offset is not part of the encoding.
void extent_encode(struct wire_writer *writer, const struct extent *extent);
void extent_decode(struct wire_reader *reader, struct extent *extent);

// Reads an extent that is not inline. It fails as stripe_read() does.
int extent_read(struct ec *ec, const struct segment *segment, const struct extent *extent,
                struct slice *data);

// Rows that a client or the mover may write.
struct reservation {
    struct segment segment;
    uint32_t first_row;
    uint32_t rows;
};

// A stripe that has been written, as its writer describes it to the shard.
struct placed_stripe {
    uint64_t segment;
    uint32_t first_row;
    uint32_t rows;
    struct wire_reader checksums; // little-endian, in the order of stripe_write()
};

#define PLACED_BLOCKS_MAX (FS_IO_BLOCKS + MAP_DATA_PIECES_MAX)
#define PLACED_CHECKSUMS_MAX (PLACED_BLOCKS_MAX * (1 + MAP_PARITY_PIECES_MAX))
#define PLACED_ENCODED_MAX (20 + 4 * PLACED_CHECKSUMS_MAX)

// Writes up to FS_IO_MAX bytes into all of the reservation's rows, and encodes the placed stripe.
// It fails as stripe_write() does.
int placed_stripe_write(struct ec *ec, const struct reservation *reservation,
                        const struct payload *data, struct wire_writer *encoded);
void placed_stripe_decode(struct wire_reader *reader, struct placed_stripe *stripe);

// Whether the extent begins in one of the stripe's rows.
static inline bool placed_stripe_holds(const struct placed_stripe *stripe,
                                       const struct extent *extent)
{
    return extent->segment == stripe->segment && extent->row >= stripe->first_row &&
           extent->row - stripe->first_row < stripe->rows;
}
