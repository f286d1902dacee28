#include "fs/shard/heal/healer.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/memory.h"
#include "ec/protection.h"
#include "fs/shard/data/evacuation.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/heal/rebuild.h"
#include "fs/shard/heal/survey.h"

#define WORKERS 4

// In failure time-outs: how often to look again at what is stuck, and at a whole shard.
#define STUCK_INTERVAL 3
#define QUIET_INTERVAL 60

// Reports of space are up to a second old. So that drives do not overshoot, all shards together
// move at most this share of one drive between two surveys.
#define BALANCE_SHARE 25

struct work {
    struct shard *shard;
    struct survey survey;
    size_t next_task;
    uint64_t moves_allowed; // for balance
    bool has_progressed;
};

// Changes when anything does that a survey depends on, but for free space.
static uint64_t digest_drives(const struct cluster_map *map)
{
    uint64_t digest = 1;

    for (uint32_t id = 1; id <= map->drive_count; id++) {
        const struct map_drive *drive = map_drive(map, id);
        digest = hash_mix(digest + map_node(map, drive->node)->incarnation);
        digest = hash_mix(digest + ((uint64_t)map_drive_domain(map, id) << 32 | drive->state << 2 |
                                    (uint64_t)drive->slow << 1 | map_drive_is_up(map, id)));
    }
    return digest;
}

static bool drives_have_changed(const struct shard *shard)
{
    return digest_drives(cluster_view_map(shard->view)) != shard->healer.drives_digest;
}

static void report(struct work *work)
{
    struct shard *shard = work->shard;

    work->survey.protection.rebuilt_bytes = shard->healer.rebuilt_bytes;
    if (!shard->store.stopped) {
        cluster_view_report_protection(shard->view, shard->id, shard->store.owner.epoch,
                                       &work->survey.protection);
    }
}

static void note_progress(struct work *work, uint64_t *left, uint64_t bytes)
{
    *left -= min_u64(*left, bytes);
    work->shard->healer.rebuilt_bytes += bytes;
    work->has_progressed = true;
    report(work);
}

static void move_pieces(struct work *work, const struct segment *segment,
                        struct rebuild_order order, uint64_t *left)
{
    struct shard *shard = work->shard;
    struct repair_tally tally = {0};

    if (!segment_hold(&shard->store.owner, segment, CHUNK_CLASS_DATA)) {
        return;
    }
    int moved = rebuild_run(shard, segment, order, &tally);
    segment_let_go(&shard->store.owner, segment->id);
    if (moved <= 0) {
        return;
    }
    note_progress(work, left,
                  (uint64_t)moved * cluster_view_map(shard->view)->chunk_blocks * BLOCK_BYTES);
    if (tally.lost_blocks > 0) {
        log_error("shard %u: %llu blocks of segment %llx are damaged beyond repair", shard->id,
                  (unsigned long long)tally.lost_blocks, (unsigned long long)segment->id);
    }
}

static void rebuild(struct work *work, const struct segment *segment)
{
    struct protection protection = protection_of(cluster_view_map(work->shard->view), segment);
    struct rebuild_order order = {
        .pieces = protection.misplaced,
        .priority = protection.failures_tolerated <= 0 ? PACE_CRITICAL : PACE_NORMAL,
    };

    if (order.pieces != 0) {
        move_pieces(work, segment, order, &work->survey.protection.rebuild_bytes);
    }
}

static void widen(struct work *work, const struct segment_record *record)
{
    struct shard *shard = work->shard;
    struct pace_step step = pace_begin(shard, PACE_NORMAL);

    if (record->segment.data_pieces < ec_space(shard->ec).data_pieces &&
        evacuation_run(shard, &record->segment) == 0) {
        counter_add(COUNTER_WIDENINGS, 1);
        note_progress(work, &work->survey.protection.balance_bytes,
                      record->live_blocks * BLOCK_BYTES);
    }
    pace_end(shard, step);
}

static void balance(struct work *work, const struct segment *segment)
{
    struct rebuild_order order = {.priority = PACE_NORMAL};
    uint32_t piece = 0;

    if (work->moves_allowed > 0 &&
        destinations_find_relief(&work->survey.destinations, segment, &piece, &order.only_drive)) {
        work->moves_allowed--;
        order.pieces = 1U << piece;
        move_pieces(work, segment, order, &work->survey.protection.balance_bytes);
    }
}

static void run_task(struct work *work, struct task task)
{
    struct operation operation = operation_in_background(work->shard);
    struct segment_record record;

    if (reservations_is_open(work->shard, task.segment) ||
        segments_fetch(&operation, task.segment, &record) != 0 || record.live_blocks == 0) {
        return;
    }
    switch (task.kind) {
    case TASK_REBUILD:
        rebuild(work, &record.segment);
        break;
    case TASK_WIDEN:
        widen(work, &record);
        break;
    case TASK_BALANCE:
        balance(work, &record.segment);
        break;
    }
}

// A further failure changes what is most urgent, so it ends the round.
static void run_worker(void *argument)
{
    struct work *work = argument;

    while (work->next_task < work->survey.task_count && !work->shard->store.stopped &&
           !drives_have_changed(work->shard)) {
        run_task(work, work->survey.tasks[work->next_task++]);
    }
}

// Returns the time until the next survey.
static uint64_t run_round(struct work *work)
{
    struct shard *shard = work->shard;
    const struct survey *survey = &work->survey;
    const struct cluster_map *map = cluster_view_map(shard->view);
    struct fiber_group workers = {0};

    work->moves_allowed = max_u64(1, map->drives[0].chunk_count / BALANCE_SHARE / map->shard_count);
    if (survey_segments(shard, &work->survey) != 0) {
        return shard->failure_timeout;
    }
    report(work);
    for (int i = 0; i < WORKERS && survey->task_count > 0; i++) {
        fiber_group_spawn(&workers, run_worker, work);
    }
    fiber_group_wait(&workers);

    if (work->has_progressed) {
        return survey->tasks[0].kind == TASK_BALANCE ? SECOND : 0;
    }
    if (survey->is_passing) {
        return shard->failure_timeout / 4;
    }
    bool is_whole = survey->task_count == 0 && survey->protection.stranded_bytes == 0 &&
                    survey->protection.failures_tolerated ==
                        (int32_t)cluster_view_map(shard->view)->parity_pieces;
    return shard->failure_timeout * (is_whole ? QUIET_INTERVAL : STUCK_INTERVAL);
}

uint64_t healer_chore(struct shard *shard)
{
    struct healer *healer = &shard->healer;
    uint64_t now = clock_now();

    if (now < healer->next_survey_at && !drives_have_changed(shard)) {
        return healer->next_survey_at - now;
    }
    // Drives that have just changed are soon trusted again, and soon report their space.
    uint64_t soonest = drives_have_changed(shard) ? STUCK_INTERVAL * shard->failure_timeout : NEVER;
    struct work *work = MEMORY_NEW(struct work);

    work->shard = shard;
    healer->drives_digest = digest_drives(cluster_view_map(shard->view));
    uint64_t interval = run_round(work);
    healer->next_survey_at = clock_now() + min_u64(interval, soonest);
    destinations_destroy(&work->survey.destinations);
    free(work);
    return 0;
}
