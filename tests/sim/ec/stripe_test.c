#include "ec/stripe.h"
#include "tests/sim/rack.h"
#include "tests/support/test.h"

#define ROWS 8

// Far above the real owner's epoch, so that its sweeps leave these chunks alone.
#define TEST_EPOCH 1000000

struct lab {
    struct segment_owner owner;
    struct segment segment;
    struct slice data;
    uint32_t checksums[CODE_PIECES_MAX * ROWS];
    int expected;
    uint32_t piece;
    uint32_t row;
};

static void write_stripe(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    struct payload payload = {0};

    lab->owner = (struct segment_owner){.ec = core->ec, .epoch = TEST_EPOCH};
    CHECK_EQ(segment_create(&lab->owner, CHUNK_CLASS_DATA, MAP_DATA_PIECES_MAX, &lab->segment), 0);
    lab->data = slice_allocate(lab->segment.data_pieces * ROWS * BLOCK_BYTES);
    random_secret(lab->data.data, lab->data.size);
    payload_append(&payload, lab->data);
    CHECK_EQ(stripe_write(core->ec, &lab->segment, 0, ROWS, &payload, lab->checksums), 0);
}

// Reads every data piece. All must be right, and the worst status must be the expected one.
static void read_stripe(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    int worst = 0;

    for (uint32_t piece = 0; piece < lab->segment.data_pieces; piece++) {
        struct stripe_range range = {piece, 0, ROWS, &lab->checksums[piece * ROWS]};
        struct slice blocks = {0};
        int status = stripe_read(core->ec, &lab->segment, range, &blocks);

        if (status == 0) {
            CHECK_BYTES(blocks.data, lab->data.data + piece * blocks.size, ROWS * BLOCK_BYTES);
        }
        worst = status != 0 ? status : worst;
        slice_release(&blocks);
    }
    CHECK_EQ(worst, lab->expected);
}

static void spoil_block(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    struct payload zeros = {0};

    payload_append_zeros(&zeros, BLOCK_BYTES);
    CHECK_EQ(chunk_write(core->ec, segment_chunk(&lab->segment, lab->piece), TEST_EPOCH, lab->row,
                         &zeros),
             0);
}

static void spoil(struct rack *rack, struct lab *lab, uint32_t piece, uint32_t row)
{
    lab->piece = piece;
    lab->row = row;
    CHECK(rack_call(rack, 1, 0, spoil_block, lab));
}

static void expect(struct rack *rack, struct lab *lab, int status)
{
    lab->expected = status;
    CHECK(rack_call(rack, 1, 0, read_stripe, lab));
}

static void set_faults(struct rack *rack, const struct lab *lab, uint32_t piece,
                       struct sim_drive_faults faults)
{
    sim_drive_set_faults(rack_drive(rack, lab->segment.pieces[piece].drive), faults);
}

static struct rack *begin(struct sim *sim, struct rack_shape shape, struct lab *lab)
{
    struct rack *rack = rack_create(sim, &shape);
    CHECK(rack_call(rack, 1, 0, write_stripe, lab));
    return rack;
}

static void rot_rows(struct sim *sim, void *argument)
{
    struct lab lab;
    struct rack *rack = begin(sim, (struct rack_shape){.data_pieces = 8, .parity_pieces = 4}, &lab);

    // Every piece is damaged somewhere, and every row in four places.
    for (uint32_t row = 0; row < ROWS; row++) {
        for (uint32_t i = 0; i < 4; i++) {
            spoil(rack, &lab, (row + 3 * i) % 12, row);
        }
    }
    expect(rack, &lab, 0);
    spoil(rack, &lab, 1, 0);
    expect(rack, &lab, -EIO);
}

TEST(wrong_blocks_are_decoded_around_up_to_m_in_a_row_and_never_served)
{
    sim_run_seeds(2, rot_rows, NULL);
}

static void lose_drives(struct sim *sim, void *argument)
{
    struct lab lab;
    struct rack *rack = begin(sim, (struct rack_shape){0}, &lab);

    spoil(rack, &lab, 4, 3);
    set_faults(rack, &lab, 0, (struct sim_drive_faults){.hung = true});
    expect(rack, &lab, 0);
    set_faults(rack, &lab, 2, (struct sim_drive_faults){.hung = true});
    expect(rack, &lab, -EHOSTDOWN);

    // It is under suspicion now, but there is no other way.
    set_faults(rack, &lab, 2, (struct sim_drive_faults){0});
    expect(rack, &lab, 0);
}

TEST(a_read_waits_for_drives_only_when_too_few_are_left)
{
    sim_run_seeds(3, lose_drives, NULL);
}

static void free_segment(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    segment_free(&lab->owner, &lab->segment);
}

static void reuse_slots(struct sim *sim, void *argument)
{
    struct lab lab;
    struct lab next;
    struct rack *rack = begin(sim, (struct rack_shape){0}, &lab);

    CHECK(rack_call(rack, 1, 0, free_segment, &lab));
    lab.segment.id += 100; // the next test segment starts counting afresh
    CHECK(rack_call(rack, 1, 0, write_stripe, &next));
    expect(rack, &lab, -ENOENT);
}

TEST(a_stale_address_is_gone_even_when_its_slot_is_in_use_again)
{
    sim_run_seeds(1, reuse_slots, NULL);
}

static void narrow(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){.node_count = 12, .domain_count = 6});
    struct lab lab;

    for (uint32_t node = 1; node <= 12; node++) {
        if (rack_domain_of(rack, node) >= 4) {
            sim_machine_cut_power(rack_machine(rack, node));
        }
    }
    fiber_sleep(5 * SECOND);
    CHECK(rack_call(rack, 1, 0, write_stripe, &lab));
    CHECK_EQ(lab.segment.data_pieces, 2);
    CHECK_EQ(lab.segment.parity_pieces, 2);

    // With one drive to a node, a drive's id is its node's.
    uint32_t domains = 0;
    for (uint32_t piece = 0; piece < 4; piece++) {
        domains |= 1U << rack_domain_of(rack, lab.segment.pieces[piece].drive);
    }
    CHECK_EQ(domains, 0xf);
}

TEST(with_domains_down_a_segment_gets_a_smaller_k_and_the_same_m)
{
    sim_run_seeds(3, narrow, NULL);
}
