#include "fs/shard/data/reservations.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/memory.h"
#include "fs/shard/data/segments.h"

struct open_segment {
    struct list_link link;
    struct segment segment;
    uint32_t reserved_rows;
    uint32_t committed_rows;
    uint64_t opened_at;
    uint64_t used_at;
    bool is_filling;
};

void reservations_destroy(struct reservations *reservations)
{
    LIST_FOR_EACH_SAFE (link, &reservations->open) {
        free(CONTAINER_OF(link, struct open_segment, link));
    }
}

static struct open_segment *find(const struct shard *shard, uint64_t id)
{
    for (struct list_link *link = shard->reservations.open.last; link; link = link->previous) {
        struct open_segment *open = CONTAINER_OF(link, struct open_segment, link);
        if (open->segment.id == id) {
            return open;
        }
    }
    return NULL;
}

static void stop_filling(struct shard *shard, struct open_segment *open)
{
    for (enum data_stream stream = 0; stream < DATA_STREAM_COUNT; stream++) {
        if (shard->reservations.streams[stream].filling == open) {
            shard->reservations.streams[stream].filling = NULL;
        }
    }
    open->is_filling = false;
    shard_wake(shard, CHORE_SEAL);
}

// Whether a new segment would be better: on sounder drives, or wider.
static bool is_outdated(struct shard *shard, const struct open_segment *open)
{
    return !segment_is_trusted(shard->ec, &open->segment) ||
           (open->segment.data_pieces < ec_space(shard->ec).data_pieces &&
            clock_now() > open->opened_at + shard->failure_timeout);
}

static int record_segment(struct operation *operation, void *argument)
{
    segments_add(operation, argument);
    return 0;
}

static int open_segment(struct shard *shard, enum data_stream stream)
{
    struct segment_owner *owner = &shard->store.owner;
    struct operation operation = operation_in_background(shard);
    struct segment segment;

    enum chunk_class class = stream == DATA_STREAM_NEW ? CHUNK_CLASS_DATA : CHUNK_CLASS_MOVER;
    int status = segment_create(owner, class, MAP_DATA_PIECES_MAX, &segment);
    if (status != 0) {
        shard_wake(shard, CHORE_COMPACT);
        return status == -ESTALE ? SHARD_ELSEWHERE : status;
    }
    // The record need not be durable yet: any commit follows it in the journal.
    operation.deadline = clock_now() + shard->failure_timeout;
    status = operation_run(&operation, record_segment, &segment);
    if (status != 0) {
        segment_free(owner, &segment);
        return status;
    }
    segment_let_go(owner, segment.id);
    counter_add(COUNTER_NARROW_SEGMENTS,
                segment.data_pieces < cluster_view_map(shard->view)->data_pieces);

    struct open_segment *open = MEMORY_NEW(struct open_segment);
    *open = (struct open_segment){.segment = segment, .opened_at = clock_now(), .is_filling = true};
    list_append(&shard->reservations.open, &open->link);
    shard->reservations.streams[stream].filling = open;
    return 0;
}

static uint32_t rows_for(const struct open_segment *open, uint32_t blocks)
{
    return (uint32_t)divide_up(blocks, open->segment.data_pieces);
}

static uint32_t rows_left(const struct shard *shard, const struct open_segment *open)
{
    return cluster_view_map(shard->view)->chunk_blocks - open->reserved_rows;
}

int reservations_take(struct shard *shard, enum data_stream stream, uint32_t needed,
                      uint32_t wanted, struct reservation *reservation)
{
    struct open_segment **filling = &shard->reservations.streams[stream].filling;
    struct mutex *opening = &shard->reservations.streams[stream].opening;

    ASSERT(needed > 0 && needed <= FS_IO_BLOCKS && needed <= wanted);
    mutex_lock(opening);
    if (*filling != NULL &&
        (rows_left(shard, *filling) < rows_for(*filling, needed) || is_outdated(shard, *filling))) {
        stop_filling(shard, *filling);
    }
    int status = *filling == NULL ? open_segment(shard, stream) : 0;
    if (status == 0) {
        struct open_segment *open = *filling;
        *reservation = (struct reservation){
            .segment = open->segment,
            .first_row = open->reserved_rows,
            .rows = (uint32_t)min_u64(rows_for(open, wanted), rows_left(shard, open)),
        };
        open->reserved_rows += reservation->rows;
        open->used_at = clock_now();
        if (rows_left(shard, open) == 0) {
            stop_filling(shard, open);
        }
    }
    mutex_unlock(opening);
    return status;
}

void reservations_give_up(struct shard *shard, uint64_t segment)
{
    struct open_segment *open = find(shard, segment);
    if (open != NULL) {
        stop_filling(shard, open);
    }
}

bool reservations_is_open(const struct shard *shard, uint64_t segment)
{
    return find(shard, segment) != NULL;
}

int reservations_check(const struct shard *shard, const struct placed_stripe *stripe,
                       size_t data_bytes)
{
    const struct open_segment *open = find(shard, stripe->segment);
    if (open == NULL) {
        counter_add(COUNTER_VOID_COMMITS, 1);
        return SHARD_VOID;
    }
    uint64_t rows = stripe->rows;
    bool fits =
        stripe->first_row + rows <= open->reserved_rows &&
        data_bytes <= rows * open->segment.data_pieces * BLOCK_BYTES &&
        stripe->checksums.remaining == rows * segment_width(&open->segment) * sizeof(uint32_t);
    return fits ? 0 : -EPROTO;
}

void reservations_note_commit(struct shard *shard, const struct placed_stripe *stripe)
{
    struct open_segment *open = find(shard, stripe->segment);
    if (open != NULL) {
        open->committed_rows += stripe->rows;
        open->used_at = clock_now();
    }
}

// Even with all rows committed, other writes that shared the last stripe may be about to commit.
static uint64_t quiet_period(const struct shard *shard, const struct open_segment *open)
{
    bool all_committed = open->committed_rows >= open->reserved_rows;
    return all_committed ? shard->failure_timeout / 20 : 2 * shard->failure_timeout;
}

uint64_t reservations_chore(struct shard *shard)
{
    bool waiting = false;

    LIST_FOR_EACH_SAFE (link, &shard->reservations.open) {
        struct open_segment *open = CONTAINER_OF(link, struct open_segment, link);
        if (open->is_filling) {
            continue;
        }
        if (clock_now() < open->used_at + quiet_period(shard, open)) {
            waiting = true;
            continue;
        }
        list_remove(&shard->reservations.open, link);
        free(open);
        shard_wake(shard, CHORE_FREE);
    }
    return waiting ? shard->failure_timeout / 20 : NEVER;
}
