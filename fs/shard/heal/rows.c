#include "fs/shard/heal/rows.h"

#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/walk.h"

struct liveness {
    const struct placed_stripe *stripe;
    struct writer writer;
    bool is_live;
};

struct visit {
    const struct segment *segment;
    rows_visitor visitor;
    void *context;
    struct repair_rows gathered;
};

// The key of the stripe that begins at `row`. Its writers follow it.
static void key_of_row(struct key *key, uint64_t segment, uint64_t row)
{
    key_of_shard(key, KEYS_STRIPE, segment, row << 32);
}

static void walk_stripe(struct walk *walk, const struct placed_stripe *stripe)
{
    key_of_row(&walk->first, stripe->segment, stripe->first_row);
    key_of_row(&walk->end, stripe->segment, stripe->first_row + 1);
}

static int search_writer(struct operation *operation, void *argument)
{
    struct liveness *liveness = argument;
    const struct placed_stripe *stripe = liveness->stripe;
    const struct writer *writer = &liveness->writer;
    struct extent_scan scan;
    struct extent extent;

    liveness->is_live = false;
    extent_scan_begin(&scan, operation, writer->file, writer->offset,
                      writer->offset + writer->length);
    while (!liveness->is_live && extent_scan_next(&scan, &extent)) {
        liveness->is_live = placed_stripe_holds(stripe, &extent);
    }
    return 0;
}

// Returns 1 if the stripe is live. Otherwise it deletes its records, and returns 0.
static int keep_if_live(struct operation *operation, const struct placed_stripe *stripe)
{
    struct liveness liveness = {.stripe = stripe};
    struct walk walk;
    int status;

    walk_stripe(&walk, stripe);
    while ((status = walk_next(&walk, operation)) > 0) {
        if (segments_parse_writer(key_bytes(&walk.key), &walk.value, &liveness.writer)) {
            status = operation_run(operation, search_writer, &liveness);
            if (status != 0 || liveness.is_live) {
                return status != 0 ? status : 1;
            }
        }
    }
    walk_stripe(&walk, stripe);
    return status != 0 ? status : walk_delete(&walk, operation, NULL);
}

static int flush(struct visit *visit)
{
    int status = visit->gathered.rows > 0 ? visit->visitor(visit->context, &visit->gathered) : 0;
    visit->gathered.rows = 0;
    return status;
}

static int gather(struct visit *visit, const struct placed_stripe *stripe)
{
    struct repair_rows *gathered = &visit->gathered;
    uint32_t width = segment_width(visit->segment);

    if (stripe->checksums.remaining != (uint64_t)stripe->rows * width * sizeof(uint32_t)) {
        return -EIO;
    }
    for (uint32_t row = 0; row < stripe->rows; row++) {
        if (gathered->rows == REPAIR_ROWS_MAX ||
            gathered->first_row + gathered->rows != stripe->first_row + row) {
            int status = flush(visit);
            if (status != 0) {
                return status;
            }
            gathered->first_row = stripe->first_row + row;
        }
        for (uint32_t piece = 0; piece < width; piece++) {
            struct wire_reader checksums = stripe->checksums;
            wire_take(&checksums, ((size_t)piece * stripe->rows + row) * sizeof(uint32_t));
            gathered->checksums[piece][gathered->rows] = wire_get_u32(&checksums);
        }
        gathered->rows++;
    }
    return 0;
}

int rows_visit(struct operation *operation, const struct segment *segment, bool drop_dead,
               rows_visitor visitor, void *context)
{
    struct visit visit = {.segment = segment, .visitor = visitor, .context = context};
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_STRIPE, segment->id, segment->id);
    while ((status = walk_next(&walk, operation)) > 0) {
        struct placed_stripe stripe;
        if (!segments_parse_stripe(key_bytes(&walk.key), &walk.value, &stripe)) {
            continue;
        }
        key_of_row(&walk.first, segment->id, (uint64_t)stripe.first_row + 1);
        status = drop_dead ? keep_if_live(operation, &stripe) : 1;
        if (status > 0) {
            status = gather(&visit, &stripe);
        }
        if (status != 0) {
            return status;
        }
    }
    return status != 0 ? status : flush(&visit);
}
