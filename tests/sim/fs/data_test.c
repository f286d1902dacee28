// File data at the extremes that random workloads seldom reach.
#include <stdio.h>

#include "base/sync.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

static void run_on_a_node(struct sim *sim, void *argument)
{
    const rack_function *function = argument;
    struct rack *rack = rack_create(sim, &(struct rack_shape){.drive_bytes = 128 * MIB});

    CHECK(rack_call(rack, 1, 0, *function, sim));
}

static void run_once(rack_function function)
{
    sim_run_seeds(1, run_on_a_node, &function);
}

static uint64_t used_bytes(struct node_core *core, const struct twin *twin)
{
    struct fs_attributes attributes;
    CHECK_EQ(fs_get_attributes(core->client, twin->file, &attributes), 0);
    return attributes.used_bytes;
}

static void truncate_and_regrow(struct node_core *core, void *sim)
{
    struct twin twin;

    twin_create(core, &twin, "file", 16 * MIB);
    for (uint64_t offset = 0; offset < 16 * MIB; offset += 2 * BLOCK_BYTES) {
        CHECK_EQ(twin_write(core, &twin, offset, BLOCK_BYTES), 0);
    }
    CHECK_EQ(used_bytes(core, &twin), 8 * MIB);
    twin_truncate(core, &twin, 8 * MIB + 100);
    twin_truncate(core, &twin, 100);
    twin_truncate(core, &twin, 16 * MIB);
    twin_check(core, &twin);
    CHECK_EQ(used_bytes(core, &twin), 100);
}

TEST(a_file_of_thousands_of_extents_that_shrinks_and_grows_reads_as_zeros)
{
    run_once(truncate_and_regrow);
}

static void overwrite_crumbs(struct node_core *core, void *sim)
{
    struct twin twin;

    twin_create(core, &twin, "file", MIB);
    twin_fill(core, &twin, MIB);
    for (uint64_t offset = 0; offset < MIB; offset += 128) {
        CHECK_EQ(twin_write(core, &twin, offset, 1), 0);
    }
    twin_check(core, &twin);
    twin_fill(core, &twin, MIB);
    twin_check(core, &twin);
    CHECK_EQ(used_bytes(core, &twin), MIB);
}

TEST(a_range_of_more_fragments_than_a_transaction_holds_can_be_overwritten)
{
    run_once(overwrite_crumbs);
}

static void write_at_the_limit(struct node_core *core, void *sim)
{
    struct fs_handle file = files_create(core, files_root(core), "file", FS_TYPE_FILE);
    struct slice data = slice_copy("end", 3);
    struct fs_attributes attributes;
    struct payload read = {0};
    struct fs_change change;
    char text[6];

    CHECK_EQ(fs_write(core->client, &files_superuser, file, FS_FILE_SIZE_MAX - 2, data, &change),
             -EFBIG);
    CHECK_EQ(fs_write(core->client, &files_superuser, file, FS_FILE_SIZE_MAX - 3, data, &change),
             0);
    CHECK_EQ(fs_read(core->client, &files_superuser, file, FS_FILE_SIZE_MAX - 6, 100, &read,
                     &attributes),
             0);
    CHECK_EQ(read.size, 6);
    payload_copy_out(&read, 0, text, 6);
    CHECK_BYTES(text, "\0\0\0end", 6);

    CHECK_EQ(fs_read(core->client, &files_superuser, file, UINT64_MAX - 1, 100, &read, &attributes),
             0);
    CHECK_EQ(read.size, 6);
    files_unlink(core, files_root(core), "file");
}

TEST(a_file_reaches_the_largest_size_and_no_further)
{
    run_once(write_at_the_limit);
}

struct writer {
    struct node_core *core;
    struct twin *twin;
    uint64_t offset;
};

static void write_one(void *argument)
{
    const struct writer *writer = argument;
    CHECK_EQ(twin_write(writer->core, writer->twin, writer->offset, 40000), 0);
}

static void write_together(struct node_core *core, void *sim)
{
    struct writer writers[24];
    struct twin twin;

    twin_create(core, &twin, "file", 2 * MIB);
    twin_fill(core, &twin, 64 * KIB);
    for (size_t i = 0; i < ARRAY_LENGTH(writers); i++) {
        writers[i] = (struct writer){core, &twin, i * 50001};
    }
    uint64_t before = sim_counters(sim)->drive_writes;
    fiber_for_each(write_one, writers, ARRAY_LENGTH(writers), sizeof writers[0]);
    CHECK(sim_counters(sim)->drive_writes - before < 6 * ARRAY_LENGTH(writers));
    twin_check(core, &twin);
}

TEST(concurrent_large_writes_share_a_stripe)
{
    run_once(write_together);
}

static void fill_and_recover(struct node_core *core, void *sim)
{
    uint64_t total = fs_space(core->client).total_bytes;
    struct twin files[16];
    size_t count = 0;
    uint64_t stored = 0;
    char name[16];
    int status = 0;

    for (; status == 0; count++) {
        (void)snprintf(name, sizeof name, "%zu", count);
        CHECK(count < ARRAY_LENGTH(files));
        twin_create(core, &files[count], name, total / 8 + MIB);
        for (uint64_t offset = 0; offset < total / 8 && status == 0; offset += MIB) {
            status = twin_write(core, &files[count], offset, MIB);
        }
        stored += files[count].size;
    }
    CHECK_EQ(status, -ENOSPC);
    CHECK(stored > total * 8 / 10);

    files_unlink(core, files_root(core), "0");
    twin_create(core, &files[0], "again", total / 16);
    twin_fill(core, &files[0], total / 16);
    for (size_t i = 0; i < count; i++) {
        twin_check(core, &files[i]);
    }
}

TEST(a_full_cluster_refuses_writes_stays_readable_and_recovers_after_a_delete)
{
    run_once(fill_and_recover);
}

static void overwrite_at_random(struct node_core *core, void *sim)
{
    uint64_t total = fs_space(core->client).total_bytes;
    uint64_t size = total * 85 / 100 / 6;
    struct twin files[6];
    char name[16];

    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        (void)snprintf(name, sizeof name, "%zu", i);
        twin_create(core, &files[i], name, size);
        twin_fill(core, &files[i], size);
    }
    for (uint64_t written = 0; written < total;) {
        struct random *random = random_of_core();
        size_t length = 1 + random_below(random, 200000);
        struct twin *file = &files[random_below(random, ARRAY_LENGTH(files))];

        CHECK_EQ(twin_write(core, file, random_below(random, size - length), length), 0);
        written += length;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        twin_check(core, &files[i]);
    }
}

TEST(random_overwrites_go_on_at_85_percent_full)
{
    run_once(overwrite_at_random);
}

static void write_small(struct node_core *core, void *argument)
{
    struct twin *twin = argument;

    twin_create(core, twin, "file", 32 * MIB);
    for (uint64_t offset = 0; offset < 32 * MIB; offset += 4 * BLOCK_BYTES) {
        CHECK_EQ(twin_write(core, twin, offset, 4 * BLOCK_BYTES), 0);
    }
}

static void remove_file(struct node_core *core, void *argument)
{
    files_unlink(core, files_root(core), "file");
}

static void pack_and_free(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){.drive_bytes = 128 * MIB});
    struct twin twin;

    CHECK(rack_call(rack, 1, 0, write_small, &twin));
    fiber_sleep(70 * SECOND);

    // 32 MiB in stripes of 4+2, and at most one segment that is partly filled.
    uint64_t chunks = rack_count_chunks(rack, CHUNK_CLASS_DATA);
    CHECK(chunks >= 48 && chunks <= 54);
    CHECK(rack_call(rack, 2, 0, twin_check, &twin));

    // The chunks of nodes that are away are swept when they return.
    sim_machine_cut_power(rack_machine(rack, 5));
    sim_machine_cut_power(rack_machine(rack, 6));
    CHECK(rack_call(rack, 2, 0, twin_check, &twin));
    CHECK(rack_call(rack, 1, 0, remove_file, NULL));
    fiber_sleep(10 * SECOND);
    rack_start_all(rack);
    rack_wait_until_healthy(rack);
    fiber_sleep(70 * SECOND);
    CHECK(rack_count_chunks(rack, CHUNK_CLASS_DATA) <= 6);
}

TEST(small_writes_end_in_full_stripes_and_deleting_frees_them_on_every_drive)
{
    sim_run_seeds(2, pack_and_free, NULL);
}

static void compact_rewritten_range(struct node_core *core, void *sim)
{
    const size_t range_bytes = 64 * KIB;
    struct twin twin;

    // The first segment ends up with 32 writers for one range, and with only the last one live.
    twin_create(core, &twin, "file", 5 * MIB);
    for (int i = 0; i < 32; i++) {
        CHECK_EQ(twin_write(core, &twin, 0, range_bytes), 0);
    }
    for (uint64_t offset = MIB; offset < 5 * MIB; offset += MIB) {
        CHECK_EQ(twin_write(core, &twin, offset, MIB), 0);
    }
    twin_truncate(core, &twin, range_bytes);

    uint64_t before = sim_counters(sim)->drive_bytes_written;
    fiber_sleep(5 * SECOND);
    uint64_t written = sim_counters(sim)->drive_bytes_written - before;
    CHECK(written > range_bytes * 3 / 2);
    CHECK(written < MIB);
    twin_check(core, &twin);
}

TEST(compaction_copies_a_range_once_however_often_it_was_written)
{
    run_once(compact_rewritten_range);
}
