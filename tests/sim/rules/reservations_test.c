// The rule of reservations, with a writer that takes its time between the steps of a large write.
#include "base/sync.h"
#include "fs/shard/data/extent.h"
#include "fs/shard/protocol.h"
#include "tests/sim/rack_changes.h"
#include "tests/sim/rules/lab.h"

#define WRITE_BYTES (256 * KIB)

struct writer {
    struct rack *rack;
    uint32_t node;
    struct twin twin;
    struct slice data;
    struct reservation rows;
    uint8_t stripe[PLACED_ENCODED_MAX];
    size_t stripe_size;
    int status;
};

static void reserve_and_write(struct node_core *core, void *argument)
{
    struct writer *writer = argument;
    struct wire_writer encoded = wire_writer(writer->stripe, sizeof writer->stripe);
    struct payload payload = {0};
    struct shard_call call;

    shard_call_begin(&call, SHARD_RESERVE, writer->twin.file, NULL);
    wire_put_u32(&call.arguments, WRITE_BYTES / BLOCK_BYTES);
    wire_put_u32(&call.arguments, WRITE_BYTES / BLOCK_BYTES);
    wire_put_u64(&call.arguments, 0);
    CHECK_EQ(shard_call_send(&call, core->rpc, core->view), 0);
    segment_decode(&call.rpc.results, &writer->rows.segment);
    writer->rows.first_row = wire_get_u32(&call.rpc.results);
    writer->rows.rows = wire_get_u32(&call.rpc.results);
    CHECK_EQ(shard_call_end(&call, 0), 0);

    writer->data = slice_allocate(WRITE_BYTES);
    random_secret(writer->data.data, WRITE_BYTES);
    payload_append(&payload, slice_share(writer->data, 0, WRITE_BYTES));
    CHECK_EQ(placed_stripe_write(core->ec, &writer->rows, &payload, &encoded), 0);
    writer->stripe_size = encoded.size;
    payload_release(&payload);
}

// Appends the data to the file.
static void commit(struct node_core *core, void *argument)
{
    struct writer *writer = argument;
    struct fs_caller caller = {.retry = {.session = 1, .sequence = 1}};
    struct shard_call call;

    shard_call_begin(&call, SHARD_COMMIT, writer->twin.file, &caller);
    wire_put_u64(&call.arguments, writer->twin.size);
    wire_put_u32(&call.arguments, WRITE_BYTES);
    wire_put_u32(&call.arguments, 0);
    wire_put_bytes(&call.arguments, writer->stripe, writer->stripe_size);
    writer->status = shard_call_end(&call, shard_call_send(&call, core->rpc, core->view));
    if (writer->status == 0) {
        memcpy(writer->twin.bytes + writer->twin.size, writer->data.data, WRITE_BYTES);
        writer->twin.size += WRITE_BYTES;
    }
}

// The segment has one write committed, and one not.
static void begin(struct sim *sim, struct writer *writer)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){.drive_count = 2});
    *writer = (struct writer){.rack = rack};
    lab_create(rack, 1, &writer->twin, "file", 2 * MIB);
    writer->node = lab_bystander(rack, writer->twin.file, 0);
    CHECK_EQ(lab_write(rack, writer->node, &writer->twin, 0, MIB), 0);
    lab_call(rack, writer->node, reserve_and_write, writer);
}

static void finish(struct writer *writer, int status)
{
    lab_call(writer->rack, writer->node, commit, writer);
    CHECK_EQ(writer->status, status);
    lab_call(writer->rack, writer->node, twin_check, &writer->twin);
}

static void commit_after_a_takeover(struct sim *sim, void *argument)
{
    struct writer writer;
    begin(sim, &writer);
    lab_restart(writer.rack, lab_owner_of(writer.rack, writer.twin.file));
    finish(&writer, SHARD_VOID);
}

TEST(a_takeover_voids_reservations)
{
    sim_run_seeds(1, commit_after_a_takeover, NULL);
}

static void append(void *argument)
{
    struct writer *writer = argument;
    CHECK_EQ(lab_write(writer->rack, writer->node, &writer->twin, WRITE_BYTES, WRITE_BYTES), 0);
}

// One piece of the stripe is slow, so the commit reaches the next owner.
static void write_across_a_takeover(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct writer writer = {.rack = rack};
    struct fiber_group appending = {0};

    lab_create(rack, 1, &writer.twin, "file", 2 * WRITE_BYTES);
    writer.node = lab_bystander(rack, writer.twin.file, 0);
    CHECK_EQ(lab_write(rack, writer.node, &writer.twin, 0, WRITE_BYTES), 0);
    fiber_sleep(100 * MILLISECOND);
    sim_drive_delay_next_write(rack_drive(rack, writer.node), 500 * MILLISECOND);
    fiber_group_spawn(&appending, append, &writer);
    fiber_sleep(100 * MILLISECOND);
    lab_restart(rack, lab_owner_of(rack, writer.twin.file));
    fiber_group_wait(&appending);
    CHECK_EQ(sim_count(sim, COUNTER_VOID_COMMITS), 1);
    lab_call(rack, writer.node, twin_check, &writer.twin);
}

TEST(a_client_whose_commit_is_refused_writes_again_elsewhere)
{
    sim_run_seeds(1, write_across_a_takeover, NULL);
}

static void commit_into_an_empty_segment(struct sim *sim, void *argument)
{
    struct writer writer;
    begin(sim, &writer);
    lab_truncate(writer.rack, writer.node, &writer.twin, 0);
    fiber_sleep(SECOND);
    finish(&writer, 0);
}

TEST(an_open_segment_is_not_freed)
{
    sim_run_seeds(1, commit_into_an_empty_segment, NULL);
}

// A drive in the journal set would bring a takeover.
static uint32_t pick_drive_of_segment(const struct writer *writer)
{
    const struct segment *segment = &writer->rows.segment;
    const struct map_shard *shard = &lab_map(writer->rack, 1)->shards[segment->shard];
    for (uint32_t piece = 0;; piece++) {
        CHECK(piece < segment_width(segment));
        bool is_in_set = false;
        for (uint32_t i = 0; i < shard->journal_set_size; i++) {
            is_in_set |= shard->journal_set[i] == segment->pieces[piece].drive;
        }
        if (!is_in_set) {
            return segment->pieces[piece].drive;
        }
    }
}

static void commit_during_a_drain(struct sim *sim, void *argument)
{
    struct writer writer;
    begin(sim, &writer);
    uint32_t drive = pick_drive_of_segment(&writer);
    CHECK_EQ(rack_change(writer.rack, (struct cluster_change){CLUSTER_REMOVE_DRIVE, .drive = drive},
                         NULL),
             0);
    fiber_sleep(SECOND);
    lab_call(writer.rack, writer.node, commit, &writer);
    CHECK_EQ(writer.status, 0);
    while (map_drive(lab_map(writer.rack, 1), drive)->state != MAP_DRIVE_REMOVED) {
        fiber_sleep(SECOND);
    }
    CHECK_EQ(lab_scrub(writer.rack, 1).repaired_blocks, 0);
    lab_call(writer.rack, writer.node, twin_check, &writer.twin);
}

TEST(an_open_segment_is_not_rebuilt)
{
    sim_run_seeds(1, commit_during_a_drain, NULL);
}
