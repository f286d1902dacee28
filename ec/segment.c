#include "ec/segment.h"

#include "base/sync.h"
#include "ec/placement.h"

struct piece_job {
    struct segment_owner *owner;
    struct chunk chunk;
    enum chunk_class class;
    int status;
};

struct chunk segment_chunk(const struct segment *segment, uint32_t piece)
{
    return (struct chunk){
        .drive = segment->pieces[piece].drive,
        .address.name = {.segment = segment->id, .shard = segment->shard, .piece = (uint8_t)piece},
        .address.slot = segment->pieces[piece].slot,
    };
}

void segment_encode(struct wire_writer *writer, const struct segment *segment)
{
    wire_put_u64(writer, segment->id);
    wire_put_u32(writer, segment->shard);
    wire_put_u8(writer, segment->data_pieces);
    wire_put_u8(writer, segment->parity_pieces);
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        wire_put_u32(writer, segment->pieces[i].drive);
        wire_put_u32(writer, segment->pieces[i].slot);
    }
}

void segment_decode(struct wire_reader *reader, struct segment *segment)
{
    segment->id = wire_get_u64(reader);
    segment->shard = wire_get_u32(reader);
    segment->data_pieces = wire_get_u8(reader);
    segment->parity_pieces = wire_get_u8(reader);
    if (segment->data_pieces == 0 || segment->data_pieces > MAP_DATA_PIECES_MAX ||
        segment->parity_pieces == 0 || segment->parity_pieces > MAP_PARITY_PIECES_MAX) {
        *segment = (struct segment){.data_pieces = 1, .parity_pieces = 1};
        reader->failed = true;
        return;
    }
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        segment->pieces[i].drive = wire_get_u32(reader);
        segment->pieces[i].slot = wire_get_u32(reader);
    }
}

bool segment_is_trusted(const struct ec *ec, const struct segment *segment)
{
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        if (!ec_drive_is_trusted(ec, segment->pieces[i].drive)) {
            return false;
        }
    }
    return true;
}

void segment_hold(struct segment_owner *owner, uint64_t id)
{
    table_set_add(&owner->held, id);
}

void segment_let_go(struct segment_owner *owner, uint64_t id)
{
    table_set_remove(&owner->held, id);
}

bool segment_is_held(const struct segment_owner *owner, uint64_t id)
{
    return table_find(&owner->held, id) != NULL;
}

void segment_owner_set_littered(struct segment_owner *owner, uint32_t drive, bool littered)
{
    if (littered) {
        table_set_add(&owner->littered, drive);
    } else {
        table_set_remove(&owner->littered, drive);
    }
}

bool segment_owner_is_littered(const struct segment_owner *owner, uint32_t drive)
{
    return table_find(&owner->littered, drive) != NULL;
}

void segment_owner_destroy(struct segment_owner *owner)
{
    table_set_destroy(&owner->held);
    table_set_destroy(&owner->littered);
}

static void note_outcome(struct piece_job *job)
{
    if (job->status == -ESTALE) {
        job->owner->fenced = true;
    } else if (job->status != 0 && job->status != -ENOSPC) {
        segment_owner_set_littered(job->owner, job->chunk.drive, true);
    }
}

static void create_piece(void *argument)
{
    struct piece_job *job = argument;
    job->status = chunk_create(job->owner->ec, &job->chunk, job->class, job->owner->epoch);
    note_outcome(job);
}

static void free_piece(void *argument)
{
    struct piece_job *job = argument;
    job->status = chunk_free(job->owner->ec, job->chunk, job->owner->epoch);
    note_outcome(job);
}

void segment_free(struct segment_owner *owner, const struct segment *segment)
{
    struct piece_job jobs[CODE_PIECES_MAX];

    for (uint32_t i = 0; i < segment_width(segment); i++) {
        jobs[i] = (struct piece_job){.owner = owner, .chunk = segment_chunk(segment, i)};
    }
    segment_let_go(owner, segment->id);
    fiber_for_each(free_piece, jobs, segment_width(segment), sizeof jobs[0]);
}

// Creates every piece or none. Drives that refuse get their verdict in the placement.
static bool create_pieces(struct segment_owner *owner, struct placement *placement,
                          struct segment *segment)
{
    struct piece_job jobs[CODE_PIECES_MAX];
    uint32_t width = segment_width(segment);
    uint32_t created = 0;

    for (uint32_t i = 0; i < width; i++) {
        jobs[i] = (struct piece_job){owner, segment_chunk(segment, i), .class = placement->class};
    }
    segment_hold(owner, segment->id);
    fiber_for_each(create_piece, jobs, width, sizeof jobs[0]);

    for (uint32_t i = 0; i < width; i++) {
        if (jobs[i].status == 0) {
            segment->pieces[i].slot = jobs[i].chunk.address.slot;
            jobs[created++] = jobs[i];
        } else {
            placement->verdicts[jobs[i].chunk.drive - 1] =
                jobs[i].status == -ENOSPC ? PLACEMENT_FULL : PLACEMENT_FAILED;
        }
    }
    if (created < width) {
        segment_let_go(owner, segment->id);
        fiber_for_each(free_piece, jobs, created, sizeof jobs[0]);
    }
    return created == width;
}

static int create_placed(struct segment_owner *owner, struct placement *placement, uint32_t k,
                         uint32_t m, struct segment *segment)
{
    do {
        uint32_t drives[CODE_PIECES_MAX];

        // An epoch that has used up its names ends, as if fenced. The next starts afresh.
        owner->fenced |= owner->created == UINT32_MAX;
        int width =
            owner->fenced ? -ESTALE : placement_choose(placement, owner->ec, m + 1, k + m, drives);
        if (width < 0) {
            return width;
        }
        *segment = (struct segment){
            .id = (uint64_t)owner->epoch << 32 | ++owner->created,
            .shard = owner->shard,
            .data_pieces = (uint8_t)((uint32_t)width - m),
            .parity_pieces = (uint8_t)m,
        };
        for (int i = 0; i < width; i++) {
            segment->pieces[i].drive = drives[i];
        }
    } while (!create_pieces(owner, placement, segment));
    return 0;
}

int segment_create(struct segment_owner *owner, enum chunk_class class, uint32_t data_pieces_max,
                   struct segment *segment)
{
    const struct cluster_map *map = cluster_view_map(ec_view(owner->ec));
    const struct map_shard *shard = &map->shards[owner->shard];
    bool journal = class == CHUNK_CLASS_JOURNAL;
    struct placement placement;

    placement_begin(&placement, owner->ec, class, journal ? shard->journal_set : NULL,
                    shard->journal_set_size);
    int status =
        create_placed(owner, &placement, (uint32_t)min_u64(data_pieces_max, map->data_pieces),
                      map->parity_pieces, segment);
    placement_end(&placement);
    return status;
}
