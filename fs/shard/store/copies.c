#include "fs/shard/store/copies.h"

#include "base/counters.h"

#define BATCH_BLOCKS_MAX ((uint32_t)(BATCH_BYTES_MAX / BLOCK_BYTES))
#define WINDOW_BLOCKS (BATCH_BLOCKS_MAX + 1)

void copies_add(struct copies *copies, struct chunk chunk)
{
    if (copies->count < ARRAY_LENGTH(copies->copies)) {
        copies->copies[copies->count++].chunk = chunk;
    }
}

void copies_destroy(struct copies *copies)
{
    for (size_t i = 0; i < copies->count; i++) {
        slice_release(&copies->copies[i].window);
    }
}

static uint32_t chunk_blocks(const struct copies *copies)
{
    return cluster_view_map(ec_view(copies->ec))->chunk_blocks;
}

// A bad block further on, which may never have been written, must not hide those that are wanted.
static int fill_window(struct copies *copies, struct copy *copy, uint32_t count)
{
    uint32_t block = copy->window_block;

    if (!copy->has_bad_block) {
        uint64_t wanted = min_u64(max_u64(count, WINDOW_BLOCKS), chunk_blocks(copies) - block);
        int status = chunk_read(copies->ec, copy->chunk, block, (uint32_t)wanted, &copy->window);
        if (status != -EIO) {
            return status;
        }
        copy->has_bad_block = true;
    }
    return chunk_read(copies->ec, copy->chunk, block, count, &copy->window);
}

// Returns the bytes of `count` blocks, or NULL if they cannot be read.
static const uint8_t *view_blocks(struct copies *copies, struct copy *copy, uint32_t block,
                                  uint32_t count)
{
    uint64_t window_end = copy->window_block + copy->window.size / BLOCK_BYTES;

    if (block < copy->window_block || block + count > window_end) {
        slice_release(&copy->window);
        copy->window_block = block;
        if (copy->out_of_reach) {
            return NULL;
        }
        int status = fill_window(copies, copy, count);
        if (status != 0) {
            copy->out_of_reach = status != -EIO;
            return NULL;
        }
    }
    return copy->window.data + (block - copy->window_block) * BLOCK_BYTES;
}

static int read_from_copy(struct copies *copies, struct copy *copy, uint32_t block,
                          struct batch *batch)
{
    const uint8_t *bytes = view_blocks(copies, copy, block, 1);
    if (bytes == NULL) {
        return -EHOSTDOWN;
    }
    uint32_t count = batch_peek(bytes);
    if (count == 0 || count > chunk_blocks(copies) - block ||
        count > RPC_PAYLOAD_MAX / BLOCK_BYTES) {
        return -ENODATA;
    }
    bytes = view_blocks(copies, copy, block, count);
    if (bytes == NULL) {
        return -EHOSTDOWN;
    }
    struct batch_place place = {cluster_view_map(ec_view(copies->ec)),
                                copy->chunk.address.name.shard, copies->segment, block};
    return batch_open(bytes, place, batch) ? 0 : -ENODATA;
}

static int read_from_any(struct copies *copies, uint32_t block, struct batch *batch)
{
    int status = -EHOSTDOWN;

    for (size_t i = 0; i < copies->count && status != 0; i++) {
        int outcome = read_from_copy(copies, &copies->copies[i], block, batch);
        counter_add(COUNTER_PARTIAL_BATCHES_KEPT, outcome == 0 && status == -ENODATA);
        status = outcome != -EHOSTDOWN ? outcome : status;
    }
    return status;
}

int copies_read(struct copies *copies, uint32_t block, struct batch *batch)
{
    batch->first_sequence = 0;
    int status = read_from_any(copies, block, batch);
    if (status != -ENODATA) {
        return status;
    }
    // A batch is written only after the one before it was acknowledged.
    uint64_t end = min_u64(block + 1 + BATCH_BLOCKS_MAX, chunk_blocks(copies));
    for (uint32_t later = block + 1; later < end; later++) {
        if (read_from_any(copies, later, &(struct batch){0}) == 0) {
            return -EIO;
        }
    }
    return -ENODATA;
}
