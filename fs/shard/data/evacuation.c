#include "fs/shard/data/evacuation.h"

#include "base/memory.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/mover.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/walk.h"

#define READS_AT_ONCE 64

// A live extent of the segment being emptied, and where its bytes go.
struct live_read {
    struct evacuation *evacuation;
    struct fs_handle file;
    struct extent extent;
    uint8_t checksums[EXTENT_BLOCKS_MAX * sizeof(uint32_t)];
    uint8_t *into;
};

struct evacuation {
    struct operation operation;
    struct segment segment;
    struct placed_stripe stripe; // the writer's; its checksums are not kept
    struct writer writer;        // the part of it that is left to search
    struct live_read reads[MOVE_ADDITIONS_MAX];
    size_t read_count;
    size_t found_count; // by the last search, after `read_count`
    struct semaphore reading;
    int read_status;
    struct move_batch batch;
};

// Finds as many of the writer's live extents as there are reads left.
static int search_writer(struct operation *operation, void *argument)
{
    struct evacuation *evacuation = argument;
    const struct writer *writer = &evacuation->writer;
    uint64_t end = writer->offset + writer->length;
    struct extent_scan scan;
    struct extent whole;

    evacuation->found_count = 0;
    extent_scan_begin(&scan, operation, writer->file, writer->offset, end);
    while (evacuation->read_count + evacuation->found_count < MOVE_ADDITIONS_MAX &&
           extent_scan_next(&scan, &whole)) {
        // Other stripes may have writers for the same range, which would each copy it again.
        if (placed_stripe_holds(&evacuation->stripe, &whole)) {
            struct live_read *read =
                &evacuation->reads[evacuation->read_count + evacuation->found_count++];
            read->evacuation = evacuation;
            read->file = writer->file;
            read->extent = extent_cut(&whole, writer->offset, end);
            memcpy(read->checksums, read->extent.contents,
                   extent_blocks(&read->extent) * sizeof(uint32_t));
            read->extent.contents = read->checksums;
        }
    }
    return 0;
}

static void read_live(void *argument)
{
    struct live_read *read = argument;
    struct evacuation *evacuation = read->evacuation;
    struct slice data = {0};

    semaphore_acquire(&evacuation->reading, 1);
    int status =
        extent_read(evacuation->operation.shard->ec, &evacuation->segment, &read->extent, &data);
    semaphore_release(&evacuation->reading, 1);
    if (status == 0) {
        memcpy(read->into, data.data, data.size);
        slice_release(&data);
    } else {
        evacuation->read_status = status;
    }
}

static int move_gathered(struct evacuation *evacuation)
{
    fiber_for_each(read_live, evacuation->reads, evacuation->read_count,
                   sizeof evacuation->reads[0]);
    evacuation->read_count = 0;
    if (evacuation->read_status != 0) {
        return evacuation->read_status;
    }
    return move_batch_run(&evacuation->batch, evacuation->operation.shard);
}

// Adds what the last search found to the batch, as far as it fits, and passes over that much of the
// writer. Returns whether the batch is full.
static bool accept_found(struct evacuation *evacuation)
{
    struct writer *writer = &evacuation->writer;

    for (; evacuation->found_count > 0; evacuation->found_count--) {
        struct live_read *read = &evacuation->reads[evacuation->read_count];
        read->into = move_batch_add(&evacuation->batch, read->file, read->extent.offset,
                                    read->extent.length);
        if (read->into == NULL) {
            return true;
        }
        evacuation->read_count++;
        writer->length -= (uint32_t)(extent_end(&read->extent) - writer->offset);
        writer->offset = extent_end(&read->extent);
    }
    return evacuation->read_count == MOVE_ADDITIONS_MAX;
}

static int gather_writer(struct evacuation *evacuation)
{
    int status = 0;

    while (status == 0 && evacuation->writer.length > 0) {
        status = operation_run(&evacuation->operation, search_writer, evacuation);
        if (status != 0 || !accept_found(evacuation)) {
            break;
        }
        status = move_gathered(evacuation);
    }
    return status;
}

static int empty_segment(struct evacuation *evacuation)
{
    uint64_t id = evacuation->segment.id;
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_STRIPE, id, id);
    while ((status = walk_next(&walk, &evacuation->operation)) > 0) {
        segments_parse_stripe(key_bytes(&walk.key), &walk.value, &evacuation->stripe);
        if (segments_parse_writer(key_bytes(&walk.key), &walk.value, &evacuation->writer) &&
            (status = gather_writer(evacuation)) != 0) {
            return status;
        }
    }
    return status != 0 ? status : move_gathered(evacuation);
}

int evacuation_run(struct shard *shard, const struct segment *segment)
{
    struct evacuation *evacuation = MEMORY_NEW(struct evacuation);
    struct segment_record record;

    evacuation->operation = operation_in_background(shard);
    evacuation->segment = *segment;
    evacuation->batch.source = segment->id;
    evacuation->reading.available = READS_AT_ONCE;

    int status = empty_segment(evacuation);
    int found = segments_fetch(&evacuation->operation, segment->id, &record);
    move_batch_clear(&evacuation->batch);
    free(evacuation);

    if (found == -ENOENT || (found == 0 && record.live_blocks == 0)) {
        return 0;
    }
    return status != 0 ? status : -EAGAIN;
}
