#include "fs/shard/check/space.h"

#include <inttypes.h>

#include "base/hash.h"
#include "fs/shard/check/pass.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/segments.h"

#define NO_FILE ((struct fs_handle){0})

// Adds up the blocks of the extents that a segment's writers lead to.
struct live_pass {
    struct pass pass;
    struct placed_stripe stripe; // its checksums are not kept
    uint64_t blocks;
    uint64_t digest; // of those extents
};

struct segment_pass {
    struct pass pass;
    size_t count;
    uint64_t ids[PASS_STRIDE_RECORDS];
};

struct live_query {
    uint64_t id;
    bool exists;
    uint64_t blocks;
};

// Where the extent's first byte lies in the stripe's data.
static uint64_t position_of(const struct placed_stripe *stripe, const struct extent *extent)
{
    uint64_t block = (uint64_t)extent->piece * stripe->rows + (extent->row - stripe->first_row);

    return block * BLOCK_BYTES + extent->skip;
}

// Whether the extent is part of what the writer with this key put into the stripe.
static bool is_from_writer(const struct placed_stripe *stripe, struct bytes key,
                           const struct writer *writer, const struct extent *extent)
{
    uint64_t number = key_second_number(key);
    uint64_t position = (uint32_t)number - 1;

    return number >> 32 == stripe->first_row && placed_stripe_holds(stripe, extent) &&
           extent->offset >= writer->offset &&
           extent_end(extent) <= writer->offset + writer->length &&
           position_of(stripe, extent) == position + (extent->offset - writer->offset);
}

// Finds the stripe in which the extent begins, and returns whether it has the extent's writer.
static bool find_origin(struct operation *operation, const struct segment *segment,
                        const struct extent *extent, struct placed_stripe *stripe)
{
    uint64_t rows_max = divide_up(FS_IO_BLOCKS, segment->data_pieces);
    uint64_t first_row = extent->row - min_u64(extent->row, rows_max - 1);
    struct wire_reader value;
    struct writer writer;
    struct bytes key;
    struct scan scan;

    *stripe = (struct placed_stripe){0};
    key_of_shard(&scan.first, KEYS_STRIPE, segment->id, first_row << 32);
    key_of_shard(&scan.end, KEYS_STRIPE, segment->id, (uint64_t)extent->row << 32 | UINT32_MAX);
    scan_begin(&scan, operation->transaction, SCAN_UNLIMITED);
    while (scan_next(&scan, &key, &value)) {
        value_check_version(&value);
        if (!segments_parse_stripe(key, &value, stripe) && placed_stripe_holds(stripe, extent) &&
            segments_parse_writer(key, &value, &writer) &&
            writer.file.inode == operation->file.inode &&
            writer.file.filesystem == operation->file.filesystem &&
            is_from_writer(stripe, key, &writer, extent)) {
            return true;
        }
    }
    return false;
}

static bool checksums_match(const struct placed_stripe *stripe, const struct extent *extent)
{
    struct wire_reader stored = stripe->checksums;
    size_t size = extent_blocks(extent) * sizeof(uint32_t);

    wire_take(&stored, position_of(stripe, extent) / BLOCK_BYTES * sizeof(uint32_t));
    const uint8_t *checksums = wire_take(&stored, size);
    return checksums != NULL && bytes_compare((struct bytes){checksums, size},
                                              (struct bytes){extent->contents, size}) == 0;
}

static void blame_extent(struct census *census, const struct operation *operation,
                         const struct extent *extent, enum check_kind kind, const char *why)
{
    census_fault(census, kind, operation->file,
                 "the extent at %" PRIu64 ", in row %u of segment %" PRIx64 ", %s", extent->offset,
                 extent->row, extent->segment, why);
}

void space_check_extent(struct census *census, struct operation *operation,
                        const struct extent *extent)
{
    struct segment_record record;
    struct placed_stripe stripe;

    if (!segments_find(operation, extent->segment, &record)) {
        blame_extent(census, operation, extent, CHECK_KIND_EXTENT_PLACE, "has no such segment");
        return;
    }
    bool has_writer = find_origin(operation, &record.segment, extent, &stripe);
    if (!placed_stripe_holds(&stripe, extent) || extent->piece >= record.segment.data_pieces ||
        extent_blocks(extent) > stripe.rows - (extent->row - stripe.first_row)) {
        blame_extent(census, operation, extent, CHECK_KIND_EXTENT_PLACE,
                     "lies in no recorded stripe");
        return;
    }
    if (!checksums_match(&stripe, extent)) {
        blame_extent(census, operation, extent, CHECK_KIND_EXTENT_CHECKSUM,
                     "has other checksums than its stripe");
    }
    if (!has_writer) {
        blame_extent(census, operation, extent, CHECK_KIND_EXTENT_WRITER,
                     "has no writer record, so the mover cannot find it");
    }
}

static void add_writer(struct pass *pass, struct operation *operation, struct bytes key,
                       struct wire_reader *value)
{
    struct live_pass *live = CONTAINER_OF(pass, struct live_pass, pass);
    struct extent_scan scan;
    struct extent extent;
    struct writer writer;

    value_check_version(value);
    if (segments_parse_stripe(key, value, &live->stripe) ||
        !segments_parse_writer(key, value, &writer)) {
        return;
    }
    extent_scan_begin(&scan, operation, writer.file, writer.offset, writer.offset + writer.length);
    while (extent_scan_next(&scan, &extent)) {
        if (is_from_writer(&live->stripe, key, &writer, &extent)) {
            live->blocks += extent_blocks(&extent);
            live->digest = hash_mix(live->digest + key_second_number(key));
            live->digest = hash_mix(hash_mix(live->digest + extent.offset) + extent.length);
        }
    }
}

static int add_up_live(struct census *census, uint64_t id, struct live_pass *live)
{
    *live = (struct live_pass){.pass = {census, sizeof *live, .visit = add_writer}};
    return pass_over_number(&live->pass, KEYS_STRIPE, id);
}

static int find_live_count(struct operation *operation, void *argument)
{
    struct live_query *query = argument;
    struct segment_record record;

    query->exists = segments_find(operation, query->id, &record);
    query->blocks = query->exists ? record.live_blocks : 0;
    return 0;
}

// A writer's extents only dwindle. So if two passes see the same ones, none changed in between.
static int check_live_count(struct census *census, uint64_t id)
{
    struct live_query query = {.id = id};
    struct live_pass before;
    struct live_pass after;

    int status = add_up_live(census, id, &before);
    if (status == 0) {
        status = census_run(census, find_live_count, &query, sizeof query);
    }
    if (status != 0 || !query.exists || query.blocks == before.blocks || before.pass.damaged > 0) {
        return status;
    }
    status = add_up_live(census, id, &after);
    if (status == 0 && after.digest != before.digest) {
        census_count(census, CHECK_COUNT_UNSETTLED, 1);
    } else if (status == 0) {
        census_fault(census, CHECK_KIND_LIVE_BLOCKS, NO_FILE,
                     "segment %" PRIx64 " counts %" PRIu64 " live blocks, and has %" PRIu64, id,
                     query.blocks, before.blocks);
    }
    return status;
}

static int check_live_counts(struct pass *pass)
{
    struct segment_pass *segments = CONTAINER_OF(pass, struct segment_pass, pass);
    int status = 0;

    for (size_t i = 0; i < segments->count && status == 0; i++) {
        status = check_live_count(pass->census, segments->ids[i]);
    }
    segments->count = 0;
    return status;
}

static void visit_segment(struct pass *pass, struct operation *operation, struct bytes key,
                          struct wire_reader *value)
{
    struct segment_pass *segments = CONTAINER_OF(pass, struct segment_pass, pass);
    uint64_t id = key_first_number(key);
    struct segment_record record;
    struct wire_reader indexed;
    struct key use;

    value_check_version(value);
    segments_decode(value, &record);
    value->failed |= record.segment.id != id || record.segment.shard != operation->shard->id;
    if (!operation_check(operation, value, "a segment")) {
        return;
    }
    key_of_shard(&use, KEYS_BY_USE, segments_use(operation, &record), id);
    if (!operation_get(operation, &use, &indexed)) {
        census_fault(pass->census, CHECK_KIND_USE_INDEX, NO_FILE,
                     "segment %" PRIx64 " is not indexed under its use", id);
    }
    census_count(pass->census, CHECK_COUNT_SEGMENTS, 1);
    segments->ids[segments->count++] = id;
}

static void visit_stripe(struct pass *pass, struct operation *operation, struct bytes key,
                         struct wire_reader *value)
{
    uint64_t id = key_first_number(key);
    struct segment_record record;
    struct placed_stripe stripe;
    struct writer writer;

    if (!segments_find(operation, id, &record)) {
        census_fault(pass->census, CHECK_KIND_ORPHAN_RECORD, NO_FILE,
                     "segment %" PRIx64 " does not exist, yet has a stripe or a writer", id);
        return;
    }
    value_check_version(value);
    if (segments_parse_stripe(key, value, &stripe)) {
        uint64_t blocks = (uint64_t)stripe.rows * segment_width(&record.segment);
        value->failed = stripe.checksums.remaining != blocks * sizeof(uint32_t) ||
                        (uint64_t)stripe.first_row + stripe.rows >
                            cluster_view_map(operation->shard->view)->chunk_blocks;
    } else {
        value->failed = !segments_parse_writer(key, value, &writer);
    }
    operation_check(operation, value, "a stripe or a writer");
}

static void visit_use(struct pass *pass, struct operation *operation, struct bytes key,
                      struct wire_reader *value)
{
    uint64_t id = key_second_number(key);
    struct segment_record record;

    if (!segments_find(operation, id, &record) ||
        segments_use(operation, &record) != key_first_number(key)) {
        census_fault(pass->census, CHECK_KIND_USE_INDEX, NO_FILE,
                     "segment %" PRIx64 " is wrongly indexed under use %" PRIu64, id,
                     key_first_number(key));
    }
}

int space_check(struct census *census)
{
    struct segment_pass segments = {
        .pass = {census, sizeof segments, visit_segment, check_live_counts, .reports_damage = true},
    };
    struct pass stripes = {census, sizeof stripes, visit_stripe, .reports_damage = true};
    struct pass uses = {census, sizeof uses, visit_use, .reports_damage = true};

    int status = pass_over_space(&segments.pass, KEYS_SEGMENT);
    if (status == 0) {
        status = pass_over_space(&stripes, KEYS_STRIPE);
    }
    return status != 0 ? status : pass_over_space(&uses, KEYS_BY_USE);
}
