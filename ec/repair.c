#include "ec/repair.h"

#include "base/random.h"
#include "base/sync.h"
#include "ec/ec_private.h"
#include "ec/placement.h"
#include "ec/protection.h"

struct piece_check {
    const struct segment_owner *owner;
    const struct segment *segment;
    const struct repair_rows *rows;
    struct repair_tally *tally;
    uint32_t piece;
    int status;
};

struct piece_read {
    struct ec *ec;
    struct chunk chunk;
    uint32_t first_row;
    uint32_t rows;
    struct slice blocks;
    int status;
};

// Recovers `count` of the rows, from number `first` among them, and writes them to the chunk.
static int copy_rows(const struct piece_check *job, struct chunk chunk, uint32_t first,
                     uint32_t count)
{
    struct stripe_range range = {job->piece, job->rows->first_row + first, count,
                                 &job->rows->checksums[job->piece][first]};
    struct payload payload = {0};
    struct slice blocks = {0};

    int status = stripe_recover(job->owner->ec, job->segment, range, &blocks);
    if (status != 0) {
        return status == -EHOSTDOWN ? status : -ENODATA;
    }
    payload_append(&payload, blocks);
    status = chunk_write(job->owner->ec, chunk, job->owner->epoch, range.first_row, &payload);
    payload_release(&payload);
    return status;
}

// A row that is beyond repair must not take its neighbours with it. Returns how many were written.
static int restore_rows(const struct piece_check *job, struct chunk chunk, uint32_t first,
                        uint32_t count)
{
    int status = copy_rows(job, chunk, first, count);
    if (status != -ENODATA) {
        return status == 0 ? (int)count : status;
    }
    int written = 0;
    for (uint32_t row = first; row < first + count; row++) {
        status = copy_rows(job, chunk, row, 1);
        if (status != 0 && status != -ENODATA) {
            return status;
        }
        written += status == 0;
        job->tally->lost_blocks += status != 0;
    }
    return written;
}

// Rewrites each stretch of wrong blocks. With no blocks, all count as wrong.
static int repair_piece(const struct piece_check *job, struct slice blocks)
{
    struct chunk chunk = segment_chunk(job->segment, job->piece);
    const uint32_t *checksums = job->rows->checksums[job->piece];
    uint32_t first = 0;

    for (uint32_t row = 0; row <= job->rows->rows; row++) {
        if (row < job->rows->rows &&
            (blocks.size == 0 ||
             hash_crc32c(0, blocks.data + row * BLOCK_BYTES, BLOCK_BYTES) != checksums[row])) {
            continue;
        }
        int written = row > first ? restore_rows(job, chunk, first, row - first) : 0;
        if (written < 0) {
            return written;
        }
        job->tally->repaired_blocks += (uint64_t)written;
        first = row + 1;
    }
    return 0;
}

static void check_piece(void *argument)
{
    struct piece_check *job = argument;
    struct chunk chunk = segment_chunk(job->segment, job->piece);
    struct slice blocks = {0};

    job->status = chunk_read(job->owner->ec, chunk, job->rows->first_row, job->rows->rows, &blocks);
    if (job->status == 0 || job->status == -EIO) {
        job->status = repair_piece(job, blocks);
    }
    slice_release(&blocks);
    if (job->status == -ENOENT || job->status == -EIO) {
        job->tally->broken_pieces |= 1U << job->piece;
        job->status = 0;
    }
}

int repair_check(const struct segment_owner *owner, const struct segment *segment,
                 const struct repair_rows *rows, struct repair_tally *tally)
{
    const struct cluster_map *map = cluster_view_map(ec_view(owner->ec));
    struct piece_check jobs[CODE_PIECES_MAX];
    size_t count = 0;

    for (uint32_t i = 0; i < segment_width(segment); i++) {
        if (map_drive_is_up(map, segment->pieces[i].drive) &&
            (tally->broken_pieces & 1U << i) == 0) {
            jobs[count++] = (struct piece_check){owner, segment, rows, tally, .piece = i};
        }
    }
    fiber_for_each(check_piece, jobs, count, sizeof jobs[0]);
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].status != 0) {
            return -EHOSTDOWN;
        }
    }
    return 0;
}

static void read_piece(void *argument)
{
    struct piece_read *read = argument;
    read->status = chunk_read(read->ec, read->chunk, read->first_row, read->rows, &read->blocks);
}

// Whether each of the pieces beyond the first k is what those give.
static bool pieces_agree(struct ec *ec, const struct segment *segment, struct piece_read *reads,
                         size_t count)
{
    const struct code *code = ec_code(ec, segment->data_pieces, segment->parity_pieces);
    uint8_t *pieces[CODE_PIECES_MAX] = {0};
    uint32_t sources = 0;
    bool agree = true;

    for (size_t i = 0; i < count && agree; i++) {
        uint32_t piece = reads[i].chunk.address.name.piece;
        if (i < segment->data_pieces) {
            pieces[piece] = reads[i].blocks.data;
            sources |= 1U << piece;
            continue;
        }
        struct slice expected = slice_allocate(reads[i].blocks.size);
        code_decode(code, pieces, sources, piece, expected.data, expected.size);
        agree = hash_crc32c(0, expected.data, expected.size) ==
                hash_crc32c(0, reads[i].blocks.data, expected.size);
        slice_release(&expected);
    }
    return agree;
}

int repair_check_parity(struct ec *ec, const struct segment *segment, uint32_t first_row,
                        uint32_t rows)
{
    struct piece_read reads[CODE_PIECES_MAX];
    size_t count = 0;
    int status = 0;

    for (uint32_t i = 0; i < segment_width(segment); i++) {
        if (map_drive_is_up(cluster_view_map(ec_view(ec)), segment->pieces[i].drive)) {
            reads[count++] =
                (struct piece_read){ec, segment_chunk(segment, i), first_row, .rows = rows};
        }
    }
    fiber_for_each(read_piece, reads, count, sizeof reads[0]);
    for (size_t i = 0; i < count && status != -EIO; i++) {
        if (reads[i].status != 0) {
            status = reads[i].status == -EIO || reads[i].status == -ENOENT ? -EIO : -EHOSTDOWN;
        }
    }
    if (status == 0 && !pieces_agree(ec, segment, reads, count)) {
        status = -EIO;
    }
    for (size_t i = 0; i < count; i++) {
        slice_release(&reads[i].blocks);
    }
    return status;
}

static int create_placed(struct segment_owner *owner, struct placement *placement,
                         struct chunk *chunk)
{
    for (;;) {
        int status = placement_choose(placement, owner->ec, 1, 1, &chunk->drive);
        if (status < 0 || !ec_drive_takes_writes(owner->ec, chunk->drive)) {
            return status < 0 ? status : -EHOSTDOWN;
        }
        status = segment_create_chunk(owner, placement->class, chunk);
        if (status == 0 || status == -ESTALE) {
            return status;
        }
        placement->verdicts[chunk->drive - 1] =
            status == -ENOSPC ? PLACEMENT_FULL : PLACEMENT_FAILED;
    }
}

int repair_create_chunk(struct segment_owner *owner, const struct segment *segment, uint32_t piece,
                        uint32_t moving, uint32_t only_drive, struct chunk *chunk)
{
    const struct cluster_map *map = cluster_view_map(ec_view(owner->ec));
    struct placement placement;

    // A rebuild leaves the mover's reserve alone, or a full cluster could never free space again.
    placement_begin(&placement, owner->ec, CHUNK_CLASS_DATA, only_drive != 0 ? &only_drive : NULL,
                    1);
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        if ((moving & 1U << i) == 0 && map_drive(map, segment->pieces[i].drive) != NULL) {
            placement_exclude_domain(&placement, owner->ec,
                                     map_drive_domain(map, segment->pieces[i].drive));
        }
    }
    // A delayed free of an earlier attempt must not find this one under the same name.
    *chunk = segment_chunk(segment, piece);
    chunk->address.name.copy += (uint16_t)(1 + random_below(random_of_core(), UINT16_MAX));

    int status = create_placed(owner, &placement, chunk);
    placement_end(&placement);
    return status;
}

int repair_fill_chunk(const struct segment_owner *owner, const struct segment *segment,
                      const struct repair_rows *rows, struct chunk chunk,
                      struct repair_tally *tally)
{
    struct piece_check job = {owner, segment, rows, tally, .piece = chunk.address.name.piece};
    int written = restore_rows(&job, chunk, 0, rows->rows);
    return written < 0 ? written : 0;
}
