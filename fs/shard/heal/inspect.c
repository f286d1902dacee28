#include "fs/shard/heal/inspect.h"

#include "base/counters.h"
#include "base/log.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/heal/rebuild.h"
#include "fs/shard/heal/rows.h"

#define POLLS_PER_FAILURE_TIMEOUT 50

struct inspection {
    struct shard *shard;
    const struct segment *segment;
    enum pace_priority priority;
    struct repair_tally tally;
    uint64_t rows;
};

static int check_rows(void *context, const struct repair_rows *rows)
{
    struct inspection *inspection = context;
    struct pace_step step = pace_begin(inspection->shard, inspection->priority);

    int status = repair_check(&inspection->shard->store.owner, inspection->segment, rows,
                              &inspection->tally);
    inspection->rows += rows->rows;
    pace_end(inspection->shard, step);
    return status;
}

static int replace_broken_pieces(struct inspection *inspection)
{
    struct shard *shard = inspection->shard;
    struct rebuild_order order = {.pieces = inspection->tally.broken_pieces,
                                  .priority = PACE_NORMAL};

    if (reservations_is_open(shard, inspection->segment->id)) {
        reservations_give_up(shard, inspection->segment->id);
        return -EHOSTDOWN;
    }
    int moved = rebuild_run(shard, inspection->segment, order, &inspection->tally);
    if (moved < 0) {
        return moved == -ENOENT ? 0 : moved;
    }
    inspection->tally.repaired_blocks += (uint64_t)moved * inspection->rows;
    return moved == __builtin_popcount(order.pieces) ? 0 : -EHOSTDOWN;
}

int inspect_segment(struct shard *shard, uint64_t id, enum pace_priority priority,
                    struct shard_scrub *counts)
{
    struct operation operation = operation_in_background(shard);
    struct segment_record record;
    struct inspection inspection = {shard, &record.segment, .priority = priority};

    // A sealed segment with nothing live is about to be freed. An open one may live again.
    int status = segments_fetch(&operation, id, &record);
    if (status != 0 || (record.live_blocks == 0 && !reservations_is_open(shard, id))) {
        return status == -ENOENT ? 0 : status;
    }
    if (!segment_hold(&shard->store.owner, &record.segment, CHUNK_CLASS_DATA)) {
        return -EHOSTDOWN;
    }
    // Damage in a dead stripe loses nothing, and must not count as beyond repair.
    bool is_sealed = !reservations_is_open(shard, id);
    status = rows_visit(&operation, &record.segment, is_sealed, check_rows, &inspection);
    if (status == 0 && inspection.tally.broken_pieces != 0) {
        status = replace_broken_pieces(&inspection);
    }
    segment_let_go(&shard->store.owner, id);

    // In a segment that was freed meanwhile, nothing was lost.
    const struct repair_tally *tally = &inspection.tally;
    if (segments_fetch(&operation, id, &record) == -ENOENT) {
        return 0;
    }
    if (tally->repaired_blocks > 0 || tally->lost_blocks > 0) {
        log_warning("shard %u: repaired %llu blocks of segment %llx; %llu are beyond repair",
                    shard->id, (unsigned long long)tally->repaired_blocks, (unsigned long long)id,
                    (unsigned long long)tally->lost_blocks);
    }
    counts->repaired_blocks += tally->repaired_blocks;
    counts->lost_blocks += status == 0 ? tally->lost_blocks : 0;
    return status;
}

static int check_run(struct shard *shard, const struct run *run, enum pace_priority priority)
{
    int status = 0;

    for (size_t part = 0; part < run->blob.part_count && status == 0; part++) {
        uint32_t rows = blob_part_rows(&run->blob, part);
        for (uint32_t row = 0; row < rows && status == 0 && !run->retired; row += REPAIR_ROWS_MAX) {
            struct pace_step step = pace_begin(shard, priority);
            status = repair_check_parity(shard->ec, &run->blob.parts[part].segment, row,
                                         (uint32_t)min_u64(rows - row, REPAIR_ROWS_MAX));
            pace_end(shard, step);
        }
    }
    return run->retired ? 0 : status;
}

static bool rest_briefly(struct shard *shard)
{
    return store_pause(&shard->store, shard->failure_timeout / POLLS_PER_FAILURE_TIMEOUT);
}

static int inspect_run(struct shard *shard, struct run *run, enum pace_priority priority,
                       struct shard_scrub *counts)
{
    int status = check_run(shard, run, priority);
    if (status != -EIO) {
        return status;
    }
    store_rewrite(&shard->store, run->blob.parts[0].segment.id);
    while (run->is_doubted && !run->retired) {
        if (!rest_briefly(shard)) {
            return SHARD_ELSEWHERE;
        }
    }
    // Parity shows that a run is wrong, but not in how many blocks.
    counter_add(COUNTER_RUN_REPAIRS, run->retired);
    counts->repaired_blocks += run->retired;
    counts->lost_blocks += !run->retired;
    log_warning("shard %u: a run of its tree was damaged, and %s", shard->id,
                run->retired ? "has been written again" : "is beyond repair");
    return 0;
}

static int await_checkpoint(struct shard *shard)
{
    struct store *store = &shard->store;
    uint64_t checkpoints = store->checkpoint_count;

    store_renew_journal(store);
    while (store->checkpoint_is_wanted || store->checkpoint_count == checkpoints) {
        if (!rest_briefly(shard)) {
            return SHARD_ELSEWHERE;
        }
    }
    return 0;
}

int inspect_tree(struct shard *shard, enum pace_priority priority, struct shard_scrub *counts)
{
    struct store *store = &shard->store;
    struct run *runs[TREE_RUNS_MAX];
    size_t count = store->tree.run_count;
    int status = 0;

    for (size_t i = 0; i < count; i++) {
        runs[i] = store->tree.runs[i];
        runs[i]->references++;
    }
    for (size_t i = 0; i < count; i++) {
        status = status != 0 ? status : inspect_run(shard, runs[i], priority, counts);
        run_release(runs[i]);
    }

    // Changes made during a checkpoint still go to the old segments, which only the next one frees.
    for (int i = 0; i < 2 && status == 0; i++) {
        status = await_checkpoint(shard);
    }
    return status;
}
