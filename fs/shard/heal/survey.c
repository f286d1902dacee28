#include "fs/shard/heal/survey.h"

#include <stdlib.h>

#include "base/random.h"
#include "ec/protection.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/walk.h"

#define SEGMENTS_PER_TURN 256

static int most_urgent_first(const void *left, const void *right)
{
    const struct task *a = left;
    const struct task *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static void keep_most_urgent(struct survey *survey)
{
    qsort(survey->tasks, survey->task_count, sizeof survey->tasks[0], most_urgent_first);
    survey->task_count = min_u64(survey->task_count, SURVEY_TASKS_MAX);
}

static void add_task(struct survey *survey, uint64_t segment, enum task_kind kind,
                     int32_t failures_tolerated)
{
    // Chance breaks ties, so that segments that keep failing cannot crowd out the rest.
    uint64_t rank = (uint64_t)kind << 48 | (uint64_t)(failures_tolerated + 1) << 32 |
                    (uint32_t)random_next(random_of_core());

    survey->tasks[survey->task_count++] = (struct task){segment, kind, rank};
    if (survey->task_count == ARRAY_LENGTH(survey->tasks)) {
        keep_most_urgent(survey);
    }
}

static void note_leaving_drives(struct survey *survey, const struct cluster_map *map,
                                const struct segment *segment)
{
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        uint32_t drive = segment->pieces[i].drive;
        if (map_drive_is_leaving(map, drive)) {
            survey->protection.leaving_drives[drive % 256 / 64] |= (uint64_t)1 << drive % 64;
        }
    }
}

static void note_tolerance(struct survey *survey, struct protection protection)
{
    if (protection.failures_tolerated < survey->protection.failures_tolerated) {
        survey->protection.failures_tolerated = protection.failures_tolerated;
    }
}

static uint64_t chunk_bytes(const struct cluster_map *map)
{
    return map->chunk_blocks * BLOCK_BYTES;
}

// The held segments are the tree's, the journal's, and any others that are still being made.
static void survey_held(struct shard *shard, struct survey *survey)
{
    const struct cluster_map *map = cluster_view_map(shard->view);
    bool can_write = ec_space(shard->ec).data_pieces > 0;

    LIST_FOR_EACH (link, &shard->store.owner.held_list) {
        const struct held_segment *held = CONTAINER_OF(link, struct held_segment, link);
        struct protection protection = protection_of(map, &held->segment);
        uint64_t bytes = (uint64_t)__builtin_popcount(protection.misplaced) * chunk_bytes(map);

        note_leaving_drives(survey, map, &held->segment);
        note_tolerance(survey, protection);
        survey->is_passing |= protection.misplaced != 0;
        if (held->class < CHUNK_CLASS_TREE || protection.misplaced == 0) {
            continue;
        }
        if (can_write && protection.is_readable) {
            store_rewrite(&shard->store, held->segment.id);
            survey->protection.rebuild_bytes += bytes;
        } else {
            survey->protection.stranded_bytes += bytes;
        }
    }
}

static void plan_rebuild(struct survey *survey, const struct cluster_map *map,
                         const struct segment *segment, struct protection protection)
{
    uint32_t pieces = (uint32_t)__builtin_popcount(protection.misplaced);
    uint32_t movable = !protection.is_readable ? 0
                                               : destinations_count(&survey->destinations, segment,
                                                                    protection.misplaced);

    survey->protection.rebuild_bytes += movable * chunk_bytes(map);
    survey->protection.stranded_bytes += (pieces - movable) * chunk_bytes(map);
    if (movable > 0) {
        add_task(survey, segment->id, TASK_REBUILD, protection.failures_tolerated);
    }
}

// Returns whether the segment could relieve a drive that is too full.
static bool survey_data(struct shard *shard, struct survey *survey,
                        const struct segment_record *record)
{
    const struct cluster_map *map = cluster_view_map(shard->view);
    const struct segment *segment = &record->segment;
    struct protection protection = protection_of(map, segment);
    bool is_narrow = segment->data_pieces < ec_space(shard->ec).data_pieces;
    bool is_open = reservations_is_open(shard, segment->id);
    uint32_t piece;
    uint32_t drive;

    note_leaving_drives(survey, map, segment);
    if (is_open && (is_narrow || protection.misplaced != 0 ||
                    protection.failures_tolerated < segment->parity_pieces)) {
        reservations_give_up(shard, segment->id);
        survey->is_passing = true;
    }
    if (record->live_blocks == 0 && !is_open) {
        survey->is_passing |= protection.misplaced != 0;
        return false;
    }
    note_tolerance(survey, protection);
    if (protection.misplaced != 0) {
        plan_rebuild(survey, map, segment, protection);
    } else if (is_narrow && protection.is_readable) {
        survey->protection.balance_bytes += record->live_blocks * BLOCK_BYTES;
        add_task(survey, segment->id, TASK_WIDEN, protection.failures_tolerated);
    } else if (!is_open &&
               destinations_find_relief(&survey->destinations, segment, &piece, &drive)) {
        add_task(survey, segment->id, TASK_BALANCE, 0);
        return true;
    }
    return false;
}

int survey_segments(struct shard *shard, struct survey *survey)
{
    const struct cluster_map *map = cluster_view_map(shard->view);
    struct operation operation = operation_in_background(shard);
    uint64_t reliefs = 0;
    struct walk walk;
    int status;

    survey->protection = (struct shard_protection){
        .map_version = map->version,
        .failures_tolerated = (int32_t)map->parity_pieces,
    };
    survey->is_passing = false;
    survey->task_count = 0;
    destinations_find(&survey->destinations, shard->ec);

    // These go first. A segment is let go only once it has a record, so none slips between the two.
    survey_held(shard, survey);
    walk_begin(&walk, KEYS_SEGMENT, 0, UINT64_MAX);
    for (size_t count = 1; (status = walk_next(&walk, &operation)) > 0; count++) {
        struct segment_record record;
        segments_decode(&walk.value, &record);
        if (walk.value.failed) {
            return -EIO;
        }
        reliefs += survey_data(shard, survey, &record);
        if (count % SEGMENTS_PER_TURN == 0) {
            fiber_yield();
        }
    }
    map = cluster_view_map(shard->view);
    uint64_t share = divide_up(survey->destinations.excess_chunks, map->shard_count);
    survey->protection.balance_bytes += min_u64(reliefs, share) * chunk_bytes(map);
    keep_most_urgent(survey);

    // What it has seen may be reported only once no takeover can undo it.
    return status != 0 ? status : operation_settle(&operation, 0);
}
