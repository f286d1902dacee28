// Rebuilding, widening, scrubbing and read repair, on a cluster that holds data.
#include <stdio.h>

#include "base/memory.h"
#include "cluster/changes.h"
#include "cluster/status.h"
#include "ec/chunk.h"
#include "nvme/drive.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

#define FILES 8
#define FILE_BYTES (6 * MIB)
#define PATIENCE (500 * SECOND)

struct lab {
    struct sim *sim;
    struct rack *rack;
    struct twin files[FILES];
    struct cluster_status status;
    struct cluster_change change;
};

// Large writes, small ones, and stretches that are overwritten and so dead.
static void write_files(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    char name[16];

    for (size_t i = 0; i < FILES; i++) {
        (void)snprintf(name, sizeof name, "%zu", i);
        twin_create(core, &lab->files[i], name, FILE_BYTES);
        twin_fill(core, &lab->files[i], FILE_BYTES);
        twin_fill(core, &lab->files[i], MIB);
        for (int small = 0; small < 100; small++) {
            uint64_t offset = random_below(random_of_core(), FILE_BYTES - 9000);
            CHECK_EQ(twin_write(core, &lab->files[i], offset, 1 + offset % 9000), 0);
        }
    }
}

static void check_files(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    for (size_t i = 0; i < FILES; i++) {
        twin_check(core, &lab->files[i]);
    }
}

static void get_status(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    cluster_status_get(core->view, &lab->status);
    cluster_status_release(&lab->status);
}

static void make_change(struct node_core *core, void *argument)
{
    struct lab *lab = argument;
    struct error error;
    CHECK_EQ(cluster_change(core->view, &lab->change, NULL, &error), 0);
}

static void on_node_1(struct lab *lab, rack_function function)
{
    CHECK(rack_call(lab->rack, 1, 0, function, lab));
    sim_progress(lab->sim);
}

static struct lab *begin(struct sim *sim, uint32_t node_count)
{
    struct lab *lab = MEMORY_NEW(struct lab);
    struct rack_shape shape = {.node_count = node_count, .drive_bytes = 160 * MIB};

    lab->sim = sim;
    lab->rack = rack_create(sim, &shape);
    return lab;
}

static void await(struct lab *lab, bool (*is_done)(const struct cluster_status *status))
{
    uint64_t deadline = clock_now() + PATIENCE;

    do {
        if (clock_now() > deadline) {
            sim_fail("still waiting for %s", lab->status.waiting_for);
        }
        fiber_sleep(SECOND);
        on_node_1(lab, get_status);
    } while (lab->status.leader == 0 || !is_done(&lab->status));
}

static bool tolerates_one(const struct cluster_status *status)
{
    return status->failures_tolerated == 1;
}

static bool tolerates_two(const struct cluster_status *status)
{
    return status->failures_tolerated == 2;
}

static void cut_power(struct lab *lab, uint32_t node)
{
    sim_machine_cut_power(rack_machine(lab->rack, node));
}

static void lose_four_nodes(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 8);

    on_node_1(lab, write_files);
    cut_power(lab, 2);
    await(lab, tolerates_one);
    CHECK_EQ(lab->status.rebuild.done_bytes, 0); // it may only be rebooting
    cut_power(lab, 3);
    await(lab, tolerates_two);

    cut_power(lab, 4);
    cut_power(lab, 5);
    on_node_1(lab, check_files);
}

TEST(after_a_rebuild_m_more_nodes_can_fail)
{
    sim_run_seeds(3, lose_four_nodes, NULL);
}

static bool is_stranded(const struct cluster_status *status)
{
    return status->rebuild.stranded_bytes > 0 && status->rebuild.left_bytes == 0;
}

static void lose_a_needed_domain(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 6);

    on_node_1(lab, write_files);
    cut_power(lab, 6);
    await(lab, is_stranded);
    CHECK_EQ(lab->status.failures_tolerated, 1);
    rack_start_node(lab->rack, 6);
    await(lab, tolerates_two);
    on_node_1(lab, check_files);
}

TEST(with_no_spare_domain_segments_stay_degraded_and_status_says_so)
{
    sim_run_seeds(1, lose_a_needed_domain, NULL);
}

static int count_chunk(void *context, struct chunk chunk)
{
    ++*(uint64_t *)context;
    return 0;
}

// Six drives hold equally many chunks of data only if every segment is six wide.
static void check_full_width(struct node_core *core, void *argument)
{
    const uint32_t classes = 1U << CHUNK_CLASS_DATA | 1U << CHUNK_CLASS_MOVER;
    uint64_t counts[6] = {0};

    for (uint32_t drive = 0; drive < 6; drive++) {
        for (uint32_t shard = 0; shard < 6; shard++) {
            CHECK_EQ(chunk_list(core->ec, drive + 1, shard, classes, count_chunk, &counts[drive]),
                     0);
        }
        CHECK(counts[drive] > 0);
        CHECK_EQ(counts[drive], counts[0]);
    }
}

static void write_while_degraded(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 6);

    cut_power(lab, 5);
    cut_power(lab, 6);
    on_node_1(lab, write_files);
    rack_start_all(lab->rack);
    fiber_sleep(30 * SECOND);

    on_node_1(lab, get_status);
    CHECK_EQ(lab->status.rebuild.balance_bytes, 0);
    on_node_1(lab, check_full_width);
    cut_power(lab, 2);
    cut_power(lab, 3);
    on_node_1(lab, check_files);
}

TEST(narrow_stripes_are_widened_when_their_domains_return)
{
    sim_run_seeds(2, write_while_degraded, NULL);
}

// Flips a byte in every third block of the drive's slots that has ever been written.
static void rot(struct lab *lab, uint32_t id)
{
    struct sim_drive *drive = rack_drive(lab->rack, id);
    const struct layout *layout = &rack_node(lab->rack, id)->drives[0].drive.label.layout;

    for (uint32_t slot = 0; slot < layout->chunk_count; slot++) {
        for (uint64_t offset = 0; offset < layout->chunk_bytes; offset += 3 * BLOCK_BYTES) {
            uint64_t word;
            sim_drive_peek(drive, layout_slot_offset(layout, slot) + offset, &word, sizeof word);
            if (word != 0) {
                word ^= 0x100;
                sim_drive_poke(drive, layout_slot_offset(layout, slot) + offset, &word,
                               sizeof word);
            }
        }
    }
}

static bool has_scrubbed(const struct cluster_status *status)
{
    return !status->scrub.running;
}

static void scrub(struct lab *lab)
{
    lab->change = (struct cluster_change){.type = CLUSTER_START_SCRUB};
    on_node_1(lab, make_change);
    await(lab, has_scrubbed);
    CHECK_EQ(lab->status.scrub.totals.lost_blocks, 0);
}

static void rot_and_scrub(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 6);

    on_node_1(lab, write_files);
    for (uint32_t drive = 1; drive <= 6; drive += 2) {
        rot(lab, drive);
        rot(lab, drive + 1);
        scrub(lab);
        CHECK(lab->status.scrub.totals.repaired_blocks > 1000);
    }
    scrub(lab);
    CHECK_EQ(lab->status.scrub.totals.repaired_blocks, 0);

    for (uint32_t node = 1; node <= 6; node++) {
        cut_power(lab, node);
    }
    for (uint32_t node = 1; node <= 4; node++) {
        rack_start_node(lab->rack, node);
    }
    on_node_1(lab, check_files);
}

TEST(a_scrub_repairs_data_parity_trees_and_journals_so_that_every_drive_can_rot_in_turn)
{
    sim_run_seeds(2, rot_and_scrub, NULL);
}

static void write_and_truncate(struct node_core *core, void *argument)
{
    struct twin *file = ((struct lab *)argument)->files;

    twin_create(core, file, "file", MIB);
    twin_fill(core, file, 256 * KIB);
    twin_truncate(core, file, 0);
}

static void write_again(struct node_core *core, void *argument)
{
    twin_fill(core, ((struct lab *)argument)->files, 256 * KIB);
}

static void rot_dead_rows(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 6);

    on_node_1(lab, write_and_truncate);
    fiber_sleep(SECOND);
    for (uint32_t drive = 1; drive <= 4; drive += 2) {
        rot(lab, drive);
        rot(lab, drive + 1);
        scrub(lab);
    }
    on_node_1(lab, write_again);
    scrub(lab);
    CHECK_EQ(lab->status.scrub.totals.repaired_blocks, 0);
}

TEST(a_scrub_covers_an_open_segment_that_has_nothing_live_for_now)
{
    sim_run_seeds(1, rot_dead_rows, NULL);
}

static void rot_and_read(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 6);

    on_node_1(lab, write_files);
    fiber_sleep(10 * SECOND);
    rot(lab, 2);
    rot(lab, 3);
    on_node_1(lab, check_files);
    fiber_sleep(10 * SECOND);

    // With nothing left to decode around, each block is read once and nothing is written.
    struct sim_counters before = *sim_counters(sim);
    on_node_1(lab, check_files);
    CHECK(sim_counters(sim)->network_bytes - before.network_bytes < FILES * FILE_BYTES * 11 / 10);
}

TEST(a_read_that_meets_damage_has_it_repaired)
{
    sim_run_seeds(2, rot_and_read, NULL);
}

static bool has_drained(const struct cluster_status *status)
{
    return status->drives == 6;
}

static void drain(struct sim *sim, void *argument)
{
    struct lab *lab = begin(sim, 7);

    on_node_1(lab, write_files);
    lab->change = (struct cluster_change){.type = CLUSTER_REMOVE_NODE, .node = 2};
    on_node_1(lab, make_change);
    await(lab, has_drained);
    await(lab, tolerates_two);
    cut_power(lab, 2);
    cut_power(lab, 3);
    cut_power(lab, 4);
    on_node_1(lab, check_files);
}

TEST(nothing_needs_a_node_once_it_has_been_drained)
{
    sim_run_seeds(2, drain, NULL);
}
