#include "fs/shard/heal/scrubber.h"

#include "base/counters.h"
#include "base/log.h"
#include "ec/chunk_protocol.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/heal/inspect.h"
#include "fs/shard/walk.h"

// A segment that cannot be checked in so many tries is left for the next round.
#define TRIES_MAX 12

void scrubber_request_repair(struct rpc *rpc, const struct cluster_view *view, struct chunk chunk)
{
    struct shard_call call;

    shard_call_begin(&call, SHARD_REPAIR, shard_handle(chunk.address.name.shard), NULL);
    wire_put_u32(&call.arguments, chunk.drive);
    chunk_address_encode(&call.arguments, chunk.address);
    shard_call_end(&call, shard_call_send(&call, rpc, view));
}

int serve_repair(struct operation *operation)
{
    struct wire_reader *arguments = &operation->rpc->arguments;
    struct scrubber *scrubber = &operation->shard->scrubber;
    struct chunk chunk;

    chunk.drive = wire_get_u32(arguments);
    chunk.address = chunk_address_decode(arguments);
    if (arguments->failed) {
        return -EPROTO;
    }
    for (size_t i = 0; i < scrubber->repair_count; i++) {
        if (scrubber->repairs[i].address.name.segment == chunk.address.name.segment) {
            return 0;
        }
    }
    if (scrubber->repair_count < SCRUBBER_REPAIRS_MAX) {
        scrubber->repairs[scrubber->repair_count++] = chunk;
        shard_wake(operation->shard, CHORE_SCRUB);
    }
    return 0;
}

static void inspect_with_retries(struct shard *shard, uint64_t id, enum pace_priority priority,
                                 struct shard_scrub *counts)
{
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        if (inspect_segment(shard, id, priority, counts) == 0 ||
            !store_pause(&shard->store, shard->failure_timeout / 4)) {
            return;
        }
    }
    log_warning("shard %u: segment %llx could not be checked and repaired in full", shard->id,
                (unsigned long long)id);
}

static void repair_requested(struct shard *shard, struct chunk chunk)
{
    struct operation operation = operation_in_background(shard);
    uint64_t id = chunk.address.name.segment;
    struct shard_scrub counts = {0};
    struct segment_record record;

    // A reader with an old layout takes a chunk that has moved for one that is damaged.
    int status = segments_fetch(&operation, id, &record);
    if (status == 0 && segment_has_chunk(&record.segment, chunk)) {
        inspect_with_retries(shard, id, PACE_NORMAL, &counts);
        counter_add(COUNTER_READ_REPAIRS, counts.repaired_blocks);
    } else if (status != 0 && segment_is_held(&shard->store.owner, id)) {
        store_rewrite(&shard->store, id);
    }
}

static int load_progress(struct operation *operation, void *argument)
{
    struct scrubber *scrubber = argument;
    struct wire_reader value;
    struct key key;

    key_of_shard(&key, KEYS_SCRUB, 0, 0);
    if (operation_get(operation, &key, &value)) {
        scrubber->progress.round = wire_get_u64(&value);
        scrubber->progress.finished = wire_get_u8(&value) != 0;
        scrubber->progress.total_bytes = wire_get_u64(&value);
        scrubber->progress.checked_bytes = wire_get_u64(&value);
        scrubber->progress.repaired_blocks = wire_get_u64(&value);
        scrubber->progress.lost_blocks = wire_get_u64(&value);
        scrubber->next_segment = wire_get_u64(&value);
        scrubber->last_segment = wire_get_u64(&value);
        operation_check(operation, &value, "the progress of a scrub");
    }
    return 0;
}

static int store_progress(struct operation *operation, void *argument)
{
    const struct scrubber *scrubber = argument;
    uint8_t storage[64];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    wire_put_u64(&value, scrubber->progress.round);
    wire_put_u8(&value, scrubber->progress.finished);
    wire_put_u64(&value, scrubber->progress.total_bytes);
    wire_put_u64(&value, scrubber->progress.checked_bytes);
    wire_put_u64(&value, scrubber->progress.repaired_blocks);
    wire_put_u64(&value, scrubber->progress.lost_blocks);
    wire_put_u64(&value, scrubber->next_segment);
    wire_put_u64(&value, scrubber->last_segment);
    key_of_shard(&key, KEYS_SCRUB, 0, 0);
    transaction_put(operation->transaction, &key, &value);
    return 0;
}

// Finds the first segment from `*id` on that belongs to the round, and returns as walk_next() does.
static int find_segment(struct operation *operation, uint64_t *id, uint64_t *bytes)
{
    const struct shard *shard = operation->shard;
    struct segment_record record;
    struct walk walk;

    walk_begin(&walk, KEYS_SEGMENT, *id, shard->scrubber.last_segment);
    int status = walk_next(&walk, operation);
    if (status > 0) {
        segments_decode(&walk.value, &record);
        *id = key_first_number(key_bytes(&walk.key));
        *bytes = segment_width(&record.segment) * BLOCK_BYTES *
                 cluster_view_map(shard->view)->chunk_blocks;
    }
    return status;
}

static int check_tree_and_count(struct operation *operation, enum pace_priority priority)
{
    struct scrubber *scrubber = &operation->shard->scrubber;
    uint64_t bytes = 0;
    int status;

    scrubber->progress.total_bytes = 0;
    for (uint64_t id = 1; (status = find_segment(operation, &id, &bytes)) > 0; id++) {
        scrubber->progress.total_bytes += bytes;
        fiber_yield();
    }
    if (status == 0) {
        status = inspect_tree(operation->shard, priority, &scrubber->progress);
    }
    scrubber->next_segment = status == 0;
    return status;
}

static int check_next_segment(struct operation *operation, enum pace_priority priority)
{
    struct scrubber *scrubber = &operation->shard->scrubber;
    struct shard_scrub *progress = &scrubber->progress;
    uint64_t bytes = 0;

    int status = find_segment(operation, &scrubber->next_segment, &bytes);
    if (status > 0) {
        uint64_t repaired = progress->repaired_blocks;
        inspect_with_retries(operation->shard, scrubber->next_segment, priority, progress);
        counter_add(COUNTER_SCRUB_REPAIRS, progress->repaired_blocks - repaired);
        scrubber->next_segment++;
        progress->checked_bytes = min_u64(progress->checked_bytes + bytes, progress->total_bytes);
    } else if (status == 0) {
        progress->checked_bytes = progress->total_bytes;
        progress->finished = true;
    }
    return status < 0 ? status : 0;
}

// Takes one step of the map's round, or returns 1 if there is none to take.
static int step(struct operation *operation)
{
    struct shard *shard = operation->shard;
    struct scrubber *scrubber = &shard->scrubber;
    const struct segment_owner *owner = &shard->store.owner;
    const struct cluster_map *map = cluster_view_map(shard->view);
    enum pace_priority priority = map->scrub_is_urgent ? PACE_NORMAL : PACE_BACKGROUND;

    if (scrubber->progress.round < map->scrub_round) {
        scrubber->progress = (struct shard_scrub){.round = map->scrub_round};
        scrubber->next_segment = 0;
        scrubber->last_segment = (uint64_t)owner->epoch << 32 | owner->created;
    }
    if (scrubber->progress.round == 0 || scrubber->progress.finished) {
        return 1;
    }
    int status = scrubber->next_segment == 0 ? check_tree_and_count(operation, priority)
                                             : check_next_segment(operation, priority);
    return status != 0 ? status : operation_run(operation, store_progress, scrubber);
}

uint64_t scrubber_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    struct scrubber *scrubber = &shard->scrubber;

    if (scrubber->repair_count > 0) {
        repair_requested(shard, scrubber->repairs[--scrubber->repair_count]);
        return 0;
    }
    int status = scrubber->is_loaded ? 0 : operation_run(&operation, load_progress, scrubber);
    scrubber->is_loaded = status == 0;
    if (status == 0) {
        status = step(&operation);
    }
    if (scrubber->is_loaded && scrubber->progress.round > 0 && !shard->store.stopped) {
        cluster_view_report_scrub(shard->view, shard->id, shard->store.owner.epoch,
                                  &scrubber->progress);
    }
    return status == 0 ? 0 : status > 0 ? NEVER : shard->failure_timeout;
}
