#include "fs/shard/data/collector.h"

#include "base/counters.h"
#include "base/log.h"
#include "fs/shard/data/evacuation.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/walk.h"

#define FREES_AT_ONCE 16
#define FREE_DELAY (10 * MILLISECOND)
#define DAMAGE_REST (60 * SECOND)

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
static int compact(struct operation *operation, uint64_t id, uint64_t use)
{
    struct segment_record record;

    int status = segments_fetch(operation, id, &record);
    // An empty one is found here only if the index is wrong, and must not pass for progress.
    if (status != 0 || record.live_blocks == 0 || !gains_space(operation->shard, &record, use)) {
        return status == -ENOENT ? 0 : status;
    }
    status = evacuation_run(operation->shard, &record.segment);
    counter_add(COUNTER_COMPACTIONS, status == 0);
    return status == 0 ? 1 : status;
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
    uint64_t rest = shard->failure_timeout;
    struct walk walk;
    uint64_t id;

    // The emptiest come first. One that cannot be emptied must not hold up the rest.
    walk_begin(&walk, KEYS_BY_USE, 1, use);
    while (next_sealed(&walk, &operation, &id) > 0) {
        int status = compact(&operation, id, use);
        if (status > 0) {
            return 0;
        }
        if (status == -EIO) {
            rest = DAMAGE_REST;
            log_error("shard %u: segment %llx is damaged beyond repair", shard->id,
                      (unsigned long long)id);
        } else if (status < 0 && status != SHARD_TOO_FRAGMENTED) {
            break;
        }
    }
    store_pause(&shard->store, shard->failure_timeout / 10);
    return rest;
}
