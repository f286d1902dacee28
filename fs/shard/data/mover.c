#include "fs/shard/data/mover.h"

#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/segments.h"

#define FAILED_STRIPES_MAX 4

// One stripe's share of a batch.
struct swap {
    const struct move_batch *batch;
    size_t start;
    size_t end;
    struct placed_stripe stripe;
};

uint8_t *move_batch_add(struct move_batch *batch, struct fs_handle file, uint64_t offset,
                        size_t length)
{
    struct move_range *last =
        batch->range_count > 0 ? &batch->ranges[batch->range_count - 1] : NULL;
    bool continues = last != NULL && last->file.inode == file.inode &&
                     last->file.filesystem == file.filesystem &&
                     last->offset + last->length == offset;
    size_t position = continues ? batch->size : round_up(batch->size, BLOCK_BYTES);

    if (batch->additions == MOVE_ADDITIONS_MAX || position + length > FS_IO_MAX) {
        return NULL;
    }
    if (batch->data.size == 0) {
        batch->data = slice_allocate(FS_IO_MAX);
    }
    if (continues) {
        last->length += length;
    } else {
        memset(batch->data.data + batch->size, 0, position - batch->size);
        batch->ranges[batch->range_count++] = (struct move_range){file, offset, length, position};
    }
    batch->additions++;
    batch->size = position + length;
    return batch->data.data + position;
}

void move_batch_clear(struct move_batch *batch)
{
    slice_release(&batch->data);
    batch->size = 0;
    batch->additions = 0;
    batch->range_count = 0;
}

// Nothing new ever points into a sealed segment, so an extent that still does is the same data.
static bool is_unchanged(const struct move_batch *batch, const struct move_range *range,
                         const struct extent *extent)
{
    if (extent->segment != batch->source) {
        return false;
    }
    const uint8_t *copy = batch->data.data + range->position + (extent->offset - range->offset);
    return extent->segment != 0 || bytes_compare((struct bytes){extent->contents, extent->length},
                                                 (struct bytes){copy, extent->length}) == 0;
}

// Narrows [*from, *to) to its first unbroken stretch that is unchanged. Returns false if none is.
static bool find_unchanged(struct operation *operation, const struct move_batch *batch,
                           const struct move_range *range, uint64_t *from, uint64_t *to)
{
    struct extent_scan scan;
    struct extent whole;
    uint64_t start = 0;
    uint64_t end = 0;

    extent_scan_begin(&scan, operation, range->file, *from, *to);
    while (extent_scan_next(&scan, &whole)) {
        struct extent extent = extent_cut(&whole, *from, *to);
        bool unchanged = is_unchanged(batch, range, &extent);

        if (end != 0 && (!unchanged || extent.offset != end)) {
            break;
        }
        if (unchanged) {
            start = end == 0 ? extent.offset : start;
            end = extent_end(&extent);
        }
    }
    *from = start;
    *to = end;
    return end != 0;
}

static void swap_range(struct operation *operation, const struct swap *swap,
                       const struct move_range *range)
{
    size_t first = max_u64(range->position, swap->start);
    size_t last = min_u64(range->position + range->length, swap->end);
    if (first >= last) {
        return;
    }
    uint64_t from = range->offset + (first - range->position);
    uint64_t end = range->offset + (last - range->position);

    while (from < end) {
        uint64_t to = end;
        if (!find_unchanged(operation, swap->batch, range, &from, &to)) {
            return;
        }
        size_t position = range->position + (from - range->offset) - swap->start;
        extent_map_remove(operation, range->file, from, to);
        extent_map_add_placed(operation, range->file, from, to - from, &swap->stripe, position);
        from = to;
    }
}

static int swap_in(struct operation *operation, void *argument)
{
    const struct swap *swap = argument;

    int status = reservations_check(operation->shard, &swap->stripe, swap->end - swap->start);
    if (status != 0) {
        return status;
    }
    segments_add_stripe(operation, &swap->stripe);
    for (size_t i = 0; i < swap->batch->range_count; i++) {
        swap_range(operation, swap, &swap->batch->ranges[i]);
    }
    return 0;
}

// Moves as much from `*start` on as the open segment has room for, and moves that on.
static int move_stripe(const struct move_batch *batch, struct shard *shard, size_t *start)
{
    struct operation operation = operation_in_background(shard);
    uint32_t blocks = (uint32_t)divide_up(batch->size - *start, BLOCK_BYTES);
    struct reservation reservation;

    int status = reservations_take(shard, batch->source == 0 ? DATA_STREAM_NEW : DATA_STREAM_MOVED,
                                   1, blocks, &reservation);
    if (status != 0) {
        return status;
    }
    size_t capacity = (size_t)reservation.rows * reservation.segment.data_pieces * BLOCK_BYTES;
    struct swap swap = {
        .batch = batch, .start = *start, .end = min_u64(batch->size, *start + capacity)};
    uint8_t storage[PLACED_ENCODED_MAX];
    struct wire_writer placed = wire_writer(storage, sizeof storage);
    struct payload data = {0};

    payload_append(&data, slice_share(batch->data, swap.start, swap.end - swap.start));
    status = placed_stripe_write(shard->ec, &reservation, &data, &placed);
    payload_release(&data);
    if (status != 0) {
        reservations_give_up(shard, reservation.segment.id);
        return SHARD_VOID;
    }

    struct wire_reader reader = wire_reader(placed.start, placed.size);
    placed_stripe_decode(&reader, &swap.stripe);
    status = operation_run(&operation, swap_in, &swap);
    reservations_note_commit(shard, &swap.stripe);
    if (status == 0) {
        *start = swap.end;
    }
    return status;
}

int move_batch_run(struct move_batch *batch, struct shard *shard)
{
    int failures = 0;
    int status = 0;

    for (size_t start = 0; start < batch->size && status == 0;) {
        status = move_stripe(batch, shard, &start);
        if (status == SHARD_VOID && ++failures < FAILED_STRIPES_MAX) {
            status = 0;
        }
    }
    move_batch_clear(batch);
    return status;
}
