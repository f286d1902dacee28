#include "fs/shard/heal/rebuild.h"

#include "base/counters.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/heal/rows.h"

struct rebuild {
    struct shard *shard;
    const struct segment *segment;
    enum pace_priority priority;
    struct repair_tally *tally;
    struct chunk chunks[CODE_PIECES_MAX];
    size_t count;
};

static int create_chunks(struct rebuild *rebuild, struct rebuild_order order)
{
    struct segment planned = *rebuild->segment;
    uint32_t moving = order.pieces;
    int status = 0;

    while (moving != 0 && status == 0) {
        struct chunk *chunk = &rebuild->chunks[rebuild->count];
        status =
            repair_create_chunk(&rebuild->shard->store.owner, &planned,
                                (uint32_t)__builtin_ctz(moving), moving, order.only_drive, chunk);
        if (status == 0) {
            segment_set_chunk(&planned, *chunk);
            moving &= moving - 1;
            rebuild->count++;
        }
    }
    return rebuild->count > 0 ? 0 : status;
}

static int fill_rows(void *context, const struct repair_rows *rows)
{
    struct rebuild *rebuild = context;
    struct pace_step step = pace_begin(rebuild->shard, rebuild->priority);
    int status = 0;

    for (size_t i = 0; i < rebuild->count && status == 0; i++) {
        status = repair_fill_chunk(&rebuild->shard->store.owner, rebuild->segment, rows,
                                   rebuild->chunks[i], rebuild->tally);
    }
    pace_end(rebuild->shard, step);
    return status;
}

static int swap_chunks(struct operation *operation, void *argument)
{
    const struct rebuild *rebuild = argument;
    struct segment_record record;

    if (!segments_find(operation, rebuild->segment->id, &record)) {
        return -ENOENT;
    }
    for (size_t i = 0; i < rebuild->count; i++) {
        segment_set_chunk(&record.segment, rebuild->chunks[i]);
    }
    segments_store(operation, &record);
    return 0;
}

int rebuild_run(struct shard *shard, const struct segment *segment, struct rebuild_order order,
                struct repair_tally *tally)
{
    struct rebuild rebuild = {shard, segment, order.priority, .tally = tally};
    struct operation operation = operation_in_background(shard);

    int status = create_chunks(&rebuild, order);
    if (status == 0) {
        status = rows_visit(&operation, segment, true, fill_rows, &rebuild);
        counter_add(COUNTER_INTERRUPTED_REBUILDS, status != 0);
    }
    if (status == 0) {
        status = operation_run(&operation, swap_chunks, &rebuild);
    }
    bool swapped = status == 0;

    // If this fails, either set of chunks may be the one that counts. The next owner sweeps.
    if (swapped && (status = operation_settle(&operation, 0)) != 0) {
        return status;
    }
    for (size_t i = 0; i < rebuild.count; i++) {
        struct chunk fresh = rebuild.chunks[i];
        segment_free_chunk(&shard->store.owner,
                           swapped ? segment_chunk(segment, fresh.address.name.piece) : fresh);
    }
    counter_add(order.only_drive != 0 ? COUNTER_BALANCED_PIECES : COUNTER_REBUILT_PIECES,
                swapped ? rebuild.count : 0);
    return swapped ? (int)rebuild.count : status;
}
