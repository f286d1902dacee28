#include "fs/shard/data/sweeper.h"

#include "base/counters.h"
#include "fs/shard/data/segments.h"

#define ALL_CLASSES ((1U << CHUNK_CLASS_COUNT) - 1)

// In failure time-outs. It also lets a creation that timed out land before its drive is swept.
#define SWEEP_INTERVAL 2

struct verdict {
    struct chunk chunk;
    bool is_orphan;
    bool is_undecided; // its segment is being repaired, which may yet adopt it
};

void sweeper_suspect_all(struct shard *shard)
{
    for (uint32_t drive = 1; drive <= cluster_view_map(shard->view)->drive_count; drive++) {
        segment_owner_set_littered(&shard->store.owner, drive, true);
    }
}

static int judge(struct operation *operation, void *argument)
{
    struct verdict *verdict = argument;
    const struct segment_owner *owner = &operation->shard->store.owner;
    const struct chunk_name *name = &verdict->chunk.address.name;
    struct segment_record record;
    bool is_held = segment_is_held(owner, name->segment);

    if (segment_epoch(name->segment) > owner->epoch) {
        return 0;
    }
    bool has_record = segments_find(operation, name->segment, &record);
    bool is_recorded = has_record && segment_has_chunk(&record.segment, verdict->chunk);
    verdict->is_orphan = !is_recorded && !is_held;
    verdict->is_undecided = !is_recorded && is_held && has_record;
    return 0;
}

static int sweep_chunk(void *context, struct chunk chunk)
{
    struct shard *shard = context;
    struct operation operation = operation_in_background(shard);
    struct verdict verdict = {.chunk = chunk};

    int status = operation_run(&operation, judge, &verdict);
    if (status == 0 && verdict.is_undecided) {
        segment_owner_set_littered(&shard->store.owner, chunk.drive, true);
    }
    if (status != 0 || !verdict.is_orphan) {
        return status;
    }
    status = operation_settle(&operation, 0);
    counter_add(COUNTER_SWEPT_CHUNKS, status == 0);
    return status != 0 ? status : chunk_free(shard->ec, chunk, shard->store.owner.epoch);
}

uint64_t sweeper_chore(struct shard *shard)
{
    struct segment_owner *owner = &shard->store.owner;

    for (uint32_t drive = 1;
         owner->littered.count > 0 && drive <= cluster_view_map(shard->view)->drive_count;
         drive++) {
        if (segment_owner_is_littered(owner, drive) && ec_drive_is_trusted(shard->ec, drive)) {
            segment_owner_set_littered(owner, drive, false);
            if (chunk_list(shard->ec, drive, shard->id, ALL_CLASSES, sweep_chunk, shard) != 0) {
                segment_owner_set_littered(owner, drive, true);
            }
        }
    }
    return SWEEP_INTERVAL * shard->failure_timeout;
}
