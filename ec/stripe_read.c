// The reader knows only the checksums of the blocks that it wants. So it cannot tell which source
// of a wrong decoding was at fault, and instead tries other sets of k sources until one fits.
#include "base/counters.h"
#include "base/hash.h"
#include "base/sync.h"
#include "ec/ec_private.h"
#include "ec/stripe.h"

struct recovery;

struct source {
    struct recovery *recovery;
    uint32_t piece;
    bool tried;
    int status;
    struct slice blocks;
};

struct recovery {
    struct ec *ec;
    const struct segment *segment;
    struct stripe_range range;
    struct source sources[CODE_PIECES_MAX];
    uint32_t fetched; // a bit for each other piece that is at hand
    uint32_t chosen;  // the k of those that last gave right bytes
    struct slice result;
};

static bool row_is_right(const struct stripe_range *range, struct slice blocks, size_t row)
{
    return hash_crc32c(0, blocks.data + row * BLOCK_BYTES, BLOCK_BYTES) == range->checksums[row];
}

static bool all_rows_are_right(const struct stripe_range *range, struct slice blocks)
{
    for (size_t row = 0; row < range->rows; row++) {
        if (!row_is_right(range, blocks, row)) {
            return false;
        }
    }
    return true;
}

static void fetch(void *argument)
{
    struct source *source = argument;
    struct recovery *recovery = source->recovery;

    source->status = chunk_read(recovery->ec, segment_chunk(recovery->segment, source->piece),
                                recovery->range.first_row, recovery->range.rows, &source->blocks);
    if (source->status == 0 && source->piece != recovery->range.piece) {
        recovery->fetched |= 1U << source->piece;
    }
}

// Fetches up to `count` untried pieces at once, and returns how many it tried.
static int fetch_some(struct recovery *recovery, int count, bool trusted_only)
{
    struct fiber_group group = {0};
    int started = 0;

    for (uint32_t i = 0; i < segment_width(recovery->segment) && started < count; i++) {
        struct source *source = &recovery->sources[i];
        uint32_t drive = recovery->segment->pieces[i].drive;

        if (!source->tried && (!trusted_only || ec_drive_is_trusted(recovery->ec, drive))) {
            source->tried = true;
            fiber_group_spawn(&group, fetch, source);
            started++;
        }
    }
    fiber_group_wait(&group);
    return started;
}

static int shortfall(const struct recovery *recovery)
{
    return recovery->segment->data_pieces - __builtin_popcount(recovery->fetched);
}

static void decode(struct recovery *recovery, uint32_t sources, size_t first, size_t rows)
{
    const struct segment *segment = recovery->segment;
    uint8_t *pieces[CODE_PIECES_MAX] = {0};

    for (uint32_t i = 0; i < segment_width(segment); i++) {
        if (sources & (1U << i)) {
            pieces[i] = recovery->sources[i].blocks.data + first * BLOCK_BYTES;
        }
    }
    code_decode(ec_code(recovery->ec, segment->data_pieces, segment->parity_pieces), pieces,
                sources, recovery->range.piece, recovery->result.data + first * BLOCK_BYTES,
                rows * BLOCK_BYTES);
}

// Tries every way to leave `surplus` of the `optional` pieces out of `sources`.
// NOLINTNEXTLINE(misc-no-recursion): at most m deep
static bool search_sources(struct recovery *recovery, size_t row, uint32_t sources,
                           uint32_t optional, int surplus)
{
    if (surplus == 0) {
        decode(recovery, sources, row, 1);
        recovery->chosen = sources;
        return row_is_right(&recovery->range, recovery->result, row);
    }
    while (optional != 0) {
        uint32_t left_out = optional & -optional;
        optional &= ~left_out;
        if (search_sources(recovery, row, sources & ~left_out, optional, surplus - 1)) {
            return true;
        }
    }
    return false;
}

static bool recover_row(struct recovery *recovery, size_t row)
{
    const struct source *own = &recovery->sources[recovery->range.piece];

    if (own->blocks.data != NULL && row_is_right(&recovery->range, own->blocks, row)) {
        size_t offset = row * BLOCK_BYTES;
        memcpy(recovery->result.data + offset, own->blocks.data + offset, BLOCK_BYTES);
        return true;
    }
    if (shortfall(recovery) > 0) {
        return false;
    }
    if (recovery->chosen != 0 && search_sources(recovery, row, recovery->chosen, 0, 0)) {
        return true;
    }
    return search_sources(recovery, row, recovery->fetched, recovery->fetched,
                          -shortfall(recovery));
}

static int explain_failure(const struct recovery *recovery)
{
    int status = -EIO;

    for (uint32_t i = 0; i < segment_width(recovery->segment); i++) {
        int cause = recovery->sources[i].status;
        if (cause == -ENOENT && status == -EIO) {
            status = -ENOENT;
        } else if (cause != 0 && cause != -ENOENT && cause != -EIO) {
            status = -EHOSTDOWN;
        }
    }
    return status;
}

static int recover(struct recovery *recovery)
{
    // The usual case: the k nearest trusted pieces are sound.
    while (shortfall(recovery) > 0 && fetch_some(recovery, shortfall(recovery), true) > 0) {
    }
    if (shortfall(recovery) == 0) {
        decode(recovery, recovery->fetched, 0, recovery->range.rows);
        if (all_rows_are_right(&recovery->range, recovery->result)) {
            return 0;
        }
        counter_add(COUNTER_SOURCE_SEARCHES, 1);
    }

    fetch_some(recovery, CODE_PIECES_MAX, false);
    for (size_t row = 0; row < recovery->range.rows; row++) {
        if (!recover_row(recovery, row)) {
            return explain_failure(recovery);
        }
    }
    return 0;
}

// `own` is how the attempt on the piece itself went.
static int read_degraded(struct ec *ec, const struct segment *segment, struct stripe_range range,
                         struct source own, struct slice *blocks)
{
    struct recovery recovery = {.ec = ec, .segment = segment, .range = range};

    counter_add(COUNTER_DEGRADED_READS, 1);
    recovery.sources[range.piece] = own;
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        recovery.sources[i].recovery = &recovery;
        recovery.sources[i].piece = i;
    }
    recovery.result = slice_allocate(range.rows * BLOCK_BYTES);

    int status = recover(&recovery);
    if (status == 0) {
        *blocks = recovery.result;
    } else {
        slice_release(&recovery.result);
    }
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        slice_release(&recovery.sources[i].blocks);
    }
    return status;
}

// `*is_damaged` tells whether the piece's drive answered, but not with the right bytes.
static int read_range(struct ec *ec, const struct segment *segment, struct stripe_range range,
                      struct slice *blocks, bool *is_damaged)
{
    struct source own = {0};

    ASSERT(range.piece < segment_width(segment) && range.rows > 0);
    struct chunk chunk = segment_chunk(segment, range.piece);
    if (ec_drive_is_trusted(ec, chunk.drive)) {
        own.tried = true;
        own.status = chunk_read(ec, chunk, range.first_row, range.rows, &own.blocks);
    }
    *is_damaged = false;
    if (own.tried && own.status == 0 && all_rows_are_right(&range, own.blocks)) {
        *blocks = own.blocks;
        return 0;
    }
    *is_damaged = own.tried && (own.status == 0 || own.status == -EIO || own.status == -ENOENT);
    return read_degraded(ec, segment, range, own, blocks);
}

int stripe_recover(struct ec *ec, const struct segment *segment, struct stripe_range range,
                   struct slice *blocks)
{
    bool is_damaged;
    return read_range(ec, segment, range, blocks, &is_damaged);
}

int stripe_read(struct ec *ec, const struct segment *segment, struct stripe_range range,
                struct slice *blocks)
{
    bool is_damaged;

    int status = read_range(ec, segment, range, blocks, &is_damaged);
    if (status == 0 && is_damaged) {
        counter_add(COUNTER_DAMAGED_READS, 1);
        ec_note_damage(ec, segment_chunk(segment, range.piece));
    }
    return status;
}
