#include "base/hash.h"
#include "base/sync.h"
#include "ec/ec_private.h"
#include "ec/stripe.h"

// Rows are encoded and checksummed this many at a time, while they are still in the cache.
#define ROWS_PER_PASS 4

struct piece_write {
    struct ec *ec;
    struct chunk chunk;
    uint32_t first_row;
    struct slice blocks;
    int status;
};

static void write_piece(void *argument)
{
    struct piece_write *write = argument;
    struct payload payload = {0};

    payload_append(&payload, write->blocks);
    write->status =
        chunk_write(write->ec, write->chunk, segment_epoch(write->chunk.address.name.segment),
                    write->first_row, &payload);
    payload_release(&payload);
}

static struct slice cut_column(const struct payload *data, size_t offset, size_t size)
{
    if (offset + size <= data->size) {
        return payload_flatten(data, offset, size);
    }
    size_t present = offset < data->size ? data->size - offset : 0;
    struct slice column = slice_allocate(size);

    payload_copy_out(data, data->size - present, column.data, present);
    memset(column.data + present, 0, size - present);
    return column;
}

static void encode_rows(struct ec *ec, const struct segment *segment, struct piece_write *writes,
                        size_t rows, uint32_t *checksums)
{
    const struct code *code = ec_code(ec, segment->data_pieces, segment->parity_pieces);
    uint32_t width = segment_width(segment);

    for (size_t first = 0; first < rows; first += ROWS_PER_PASS) {
        size_t count = min_u64(ROWS_PER_PASS, rows - first);
        uint8_t *pieces[CODE_PIECES_MAX];

        for (uint32_t i = 0; i < width; i++) {
            pieces[i] = writes[i].blocks.data + first * BLOCK_BYTES;
        }
        if (segment->data_pieces > 1) {
            code_encode(code, pieces, count * BLOCK_BYTES);
        }
        for (uint32_t i = 0; checksums != NULL && i < width; i++) {
            for (size_t row = 0; row < count; row++) {
                checksums[i * rows + first + row] =
                    hash_crc32c(0, pieces[i] + row * BLOCK_BYTES, BLOCK_BYTES);
            }
        }
    }
}

int stripe_write(struct ec *ec, const struct segment *segment, uint32_t first_row, uint32_t rows,
                 const struct payload *data, uint32_t *checksums)
{
    struct piece_write writes[CODE_PIECES_MAX];
    uint32_t width = segment_width(segment);
    size_t piece_bytes = rows * BLOCK_BYTES;

    ASSERT(rows > 0 && data->size <= segment->data_pieces * piece_bytes);
    for (uint32_t i = 0; i < width; i++) {
        writes[i] = (struct piece_write){ec, segment_chunk(segment, i), .first_row = first_row};
        if (i == 0 || i < segment->data_pieces) {
            writes[i].blocks = cut_column(data, i * piece_bytes, piece_bytes);
        } else if (segment->data_pieces == 1) {
            writes[i].blocks = slice_share(writes[0].blocks, 0, piece_bytes);
        } else {
            writes[i].blocks = slice_allocate(piece_bytes);
        }
    }
    encode_rows(ec, segment, writes, rows, checksums);
    fiber_for_each(write_piece, writes, width, sizeof writes[0]);

    int status = 0;
    for (uint32_t i = 0; i < width; i++) {
        if (writes[i].status == -ESTALE) {
            return -ESTALE;
        }
        if (writes[i].status != 0) {
            status = -EHOSTDOWN;
        }
    }
    return status;
}
