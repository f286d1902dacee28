#include "fs/shard/data/collector.h"

#include "base/log.h"
#include "base/memory.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/mover.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/walk.h"

#define FREES_AT_ONCE 16
#define FREE_DELAY (10 * MILLISECOND)
#define READS_AT_ONCE 64

// The highest use at which a segment is compacted, by the cluster's free space.
static const struct {
    uint64_t free_percent_below;
    uint64_t use;
} urgencies[] = {
    {8, SEGMENT_USE_FULL * 15 / 16}, {15, SEGMENT_USE_FULL * 3 / 4}, {30, SEGMENT_USE_FULL / 2},
    {60, SEGMENT_USE_FULL / 4},      {101, SEGMENT_USE_FULL / 16},
};

struct freeing {
    struct shard *shard;
    struct segment_record record;
    int status;
};

// A live extent of the segment being compacted, and where its bytes go.
struct live_read {
    struct compaction *compaction;
    struct fs_handle file;
    struct extent extent;
    uint8_t checksums[EXTENT_BLOCKS_MAX * sizeof(uint32_t)];
    uint8_t *into;
};

struct compaction {
    struct operation operation;
    struct segment_record record;
    struct placed_stripe stripe; // the writer's; its checksums are not kept
    struct writer writer;        // the part of it that is left to search
    struct live_read reads[MOVE_ADDITIONS_MAX];
    size_t read_count;
    size_t found_count; // by the last search, after `read_count`
    struct semaphore reading;
    int read_status;
    struct move_batch batch;
};

static int load_record(struct operation *operation, void *argument)
{
    struct segment_record *record = argument;
    return segments_find(operation, record->segment.id, record) ? 0 : -ENOENT;
}

static int delete_record(struct operation *operation, void *argument)
{
    struct segment_record *record = argument;

    if (!segments_load(operation, record->segment.id, record) || record->live_blocks != 0) {
        return -EIO;
    }
    segments_delete(operation, record->segment.id);
    return 0;
}

static void free_segment(void *argument)
{
    struct freeing *freeing = argument;
    struct operation operation = operation_in_background(freeing->shard);
    uint64_t id = freeing->record.segment.id;
    struct walk walk;

    walk_begin(&walk, KEYS_STRIPE, id, id);
    freeing->status = walk_delete(&walk, &operation, NULL);
    if (freeing->status == 0) {
        freeing->status = operation_run(&operation, delete_record, &freeing->record);
    }
    // Until this is durable, a takeover could bring back extents that need the chunks.
    if (freeing->status == 0) {
        freeing->status = operation_settle(&operation, 0);
    }
    if (freeing->status == 0) {
        segment_free(&freeing->shard->store.owner, &freeing->record.segment);
    }
}

// Finds the next sealed segment of a walk over KEYS_BY_USE, and returns as walk_next() does.
static int next_sealed(struct walk *walk, struct operation *operation, uint64_t *id)
{
    int status;
    while ((status = walk_next(walk, operation)) > 0) {
        *id = key_second_number(key_bytes(&walk->key));
        if (!reservations_is_open(operation->shard, *id)) {
            break;
        }
    }
    return status;
}

uint64_t collector_free_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    struct freeing freeings[FREES_AT_ONCE];
    bool failed = false;
    struct walk walk;
    int status = 1;

    walk_begin(&walk, KEYS_BY_USE, 0, 0);
    while (status > 0) {
        size_t count = 0;
        uint64_t id;
        while (count < FREES_AT_ONCE && (status = next_sealed(&walk, &operation, &id)) > 0) {
            freeings[count++] = (struct freeing){shard, .record.segment.id = id};
        }
        fiber_for_each(free_segment, freeings, count, sizeof freeings[0]);
        for (size_t i = 0; i < count; i++) {
            failed |= freeings[i].status != 0;
        }
    }
    store_pause(&shard->store, FREE_DELAY);
    return failed || status != 0 ? shard->failure_timeout : NEVER;
}

// Finds as many of the writer's live extents as there are reads left.
static int search_writer(struct operation *operation, void *argument)
{
    struct compaction *compaction = argument;
    const struct writer *writer = &compaction->writer;
    uint64_t end = writer->offset + writer->length;
    struct extent_scan scan;
    struct extent whole;

    compaction->found_count = 0;
    extent_scan_begin(&scan, operation, writer->file, writer->offset, end);
    while (compaction->read_count + compaction->found_count < MOVE_ADDITIONS_MAX &&
           extent_scan_next(&scan, &whole)) {
        // Other stripes may have writers for the same range, which would each copy it again.
        if (placed_stripe_holds(&compaction->stripe, &whole)) {
            struct live_read *read =
                &compaction->reads[compaction->read_count + compaction->found_count++];
            read->compaction = compaction;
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
    struct compaction *compaction = read->compaction;
    struct slice data = {0};

    semaphore_acquire(&compaction->reading, 1);
    int status = extent_read(compaction->operation.shard->ec, &compaction->record.segment,
                             &read->extent, &data);
    semaphore_release(&compaction->reading, 1);
    if (status == 0) {
        memcpy(read->into, data.data, data.size);
        slice_release(&data);
    } else {
        compaction->read_status = status;
    }
}

static int move_gathered(struct compaction *compaction)
{
    fiber_for_each(read_live, compaction->reads, compaction->read_count,
                   sizeof compaction->reads[0]);
    compaction->read_count = 0;
    if (compaction->read_status != 0) {
        return compaction->read_status;
    }
    return move_batch_run(&compaction->batch, compaction->operation.shard);
}

// Adds what the last search found to the batch, as far as it fits, and passes over that much of the
// writer. Returns whether the batch is full.
static bool accept_found(struct compaction *compaction)
{
    struct writer *writer = &compaction->writer;

    for (; compaction->found_count > 0; compaction->found_count--) {
        struct live_read *read = &compaction->reads[compaction->read_count];
        read->into = move_batch_add(&compaction->batch, read->file, read->extent.offset,
                                    read->extent.length);
        if (read->into == NULL) {
            return true;
        }
        compaction->read_count++;
        writer->length -= (uint32_t)(extent_end(&read->extent) - writer->offset);
        writer->offset = extent_end(&read->extent);
    }
    return compaction->read_count == MOVE_ADDITIONS_MAX;
}

static int gather_writer(struct compaction *compaction)
{
    int status = 0;

    while (status == 0 && compaction->writer.length > 0) {
        status = operation_run(&compaction->operation, search_writer, compaction);
        if (status != 0 || !accept_found(compaction)) {
            break;
        }
        status = move_gathered(compaction);
    }
    return status;
}

static int empty_segment(struct compaction *compaction)
{
    uint64_t id = compaction->record.segment.id;
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_STRIPE, id, id);
    while ((status = walk_next(&walk, &compaction->operation)) > 0) {
        segments_parse_stripe(key_bytes(&walk.key), &walk.value, &compaction->stripe);
        if (segments_parse_writer(key_bytes(&walk.key), &walk.value, &compaction->writer) &&
            (status = gather_writer(compaction)) != 0) {
            return status;
        }
    }
    return status != 0 ? status : move_gathered(compaction);
}

// Whether the segment's live blocks would take clearly less space in new stripes, which are
// narrower while domains are down.
static bool gains_space(struct shard *shard, const struct segment_record *record, uint64_t use)
{
    const struct cluster_map *map = cluster_view_map(shard->view);
    uint64_t k = ec_space(shard->ec).data_pieces;
    uint64_t present_blocks = (uint64_t)segment_width(&record->segment) * map->chunk_blocks;

    return k > 0 && record->live_blocks * (k + map->parity_pieces) / k <=
                        present_blocks * use / SEGMENT_USE_FULL;
}

// Returns 1 if it has emptied the segment, 0 if that would not pay, or an error.
static int compact(struct shard *shard, uint64_t id, uint64_t use)
{
    struct compaction *compaction = MEMORY_NEW(struct compaction);
    struct operation *operation = &compaction->operation;
    struct segment_record *record = &compaction->record;

    *operation = operation_in_background(shard);
    record->segment.id = id;
    compaction->batch.source = id;
    compaction->reading.available = READS_AT_ONCE;

    int status = operation_run(operation, load_record, record);
    if (status == 0 && gains_space(shard, record, use)) {
        status = empty_segment(compaction);
        if (status == 0) {
            status = operation_run(operation, load_record, record);
        }
        bool emptied = status == -ENOENT || (status == 0 && record->live_blocks == 0);
        status = emptied ? 1 : status;
    }
    move_batch_clear(&compaction->batch);
    free(compaction);
    return status == -ENOENT ? 0 : status;
}

static uint64_t choose_use(struct shard *shard)
{
    struct ec_space space = ec_space(shard->ec);
    uint64_t free_percent = space.free_bytes / max_u64(space.total_bytes / 100, 1);
    size_t i = 0;

    while (i + 1 < ARRAY_LENGTH(urgencies) && free_percent >= urgencies[i].free_percent_below) {
        i++;
    }
    return urgencies[i].use;
}

uint64_t collector_compact_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    uint64_t use = choose_use(shard);
    struct walk walk;
    uint64_t id;

    // The emptiest come first. One that cannot be emptied must not hold up the rest.
    walk_begin(&walk, KEYS_BY_USE, 1, use);
    while (next_sealed(&walk, &operation, &id) > 0) {
        int status = compact(shard, id, use);
        if (status > 0) {
            return 0;
        }
        if (status == -EIO) {
            log_error("shard %u: segment %llx is damaged beyond repair", shard->id,
                      (unsigned long long)id);
        } else if (status < 0 && status != SHARD_TOO_FRAGMENTED) {
            break;
        }
    }
    store_pause(&shard->store, shard->failure_timeout / 10);
    return shard->failure_timeout;
}
