// Directories at the extremes that random workloads seldom reach.
#include <ctype.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/sync.h"
#include "fs/shard/protocol.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

#define MANY 12000

static void run_on_a_node(struct sim *sim, void *argument)
{
    const rack_function *function = argument;
    struct rack_shape shape = {.memory_bytes = 16 * MIB};

    CHECK(rack_call(rack_create(sim, &shape), 1, 0, *function, sim));
}

static void run_seeds(uint64_t count, rack_function function)
{
    sim_run_seeds(count, run_on_a_node, &function);
}

static size_t count_entries(struct node_core *core, struct fs_handle directory)
{
    struct fs_listing *listing = MEMORY_NEW(struct fs_listing);
    uint64_t after = 0;
    size_t count = 0;

    while (!listing->at_end) {
        CHECK_EQ(fs_list(core->client, &files_superuser, directory, after, FS_LIST_MAX, listing),
                 0);
        for (size_t i = 0; i < listing->count; i++) {
            CHECK(listing->entries[i].cookie > max_u64(after, FS_COOKIE_FIRST - 1));
            after = listing->entries[i].cookie;
        }
        count += listing->count;
    }
    free(listing);
    return count;
}

static void grow_and_empty(struct node_core *core, void *sim)
{
    struct fs_handle directory = files_create(core, files_root(core), "big", FS_TYPE_DIRECTORY);
    size_t per_shard[6] = {0};
    char name[16];

    for (int i = 0; i < MANY; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        per_shard[inode_shard(files_create(core, directory, name, FS_TYPE_FILE).inode)]++;
    }
    for (size_t shard = 0; shard < ARRAY_LENGTH(per_shard); shard++) {
        CHECK(per_shard[shard] > MANY / 12);
    }
    CHECK_EQ(count_entries(core, directory), MANY);

    for (int i = 1; i < MANY; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        files_unlink(core, directory, name);
    }
    CHECK_EQ(count_entries(core, directory), 1);
}

TEST(a_large_directory_spreads_its_files_and_lists_past_its_deleted_entries)
{
    run_seeds(1, grow_and_empty);
}

static void create_case_variants(struct node_core *core, void *sim)
{
    struct fs_handle root = files_root(core);

    for (unsigned variant = 0; variant < 1024; variant++) {
        char name[] = "abcdefghij";
        for (unsigned i = 0; i < 10; i++) {
            name[i] = (char)(variant >> i & 1 ? toupper(name[i]) : name[i]);
        }
        files_create(core, root, name, FS_TYPE_FIFO);
    }
    files_create(core, root, "\xff\xfe not UTF-8", FS_TYPE_FIFO);
    CHECK_EQ(count_entries(core, root), 1025);
}

TEST(names_that_differ_only_in_case_are_all_kept)
{
    run_seeds(1, create_case_variants);
}

struct move {
    struct node_core *core;
    const char *name;
    struct fs_handle into;
    int status;
};

static void move_directory(void *argument)
{
    struct move *move = argument;
    struct fs_change change;

    move->status = fs_rename(move->core->client, &files_superuser, files_root(move->core),
                             move->name, move->into, "moved", &change);
}

static void move_into_each_other(struct node_core *core, void *sim)
{
    struct move moves[] = {{.core = core, .name = "a"}, {.core = core, .name = "b"}};

    for (size_t i = 0; i < 2; i++) {
        struct fs_handle top =
            files_create(core, files_root(core), moves[i].name, FS_TYPE_DIRECTORY);
        moves[1 - i].into = files_create(core, top, "inner", FS_TYPE_DIRECTORY);
    }
    fiber_for_each(move_directory, moves, 2, sizeof moves[0]);
    CHECK(moves[0].status == 0 || moves[1].status == 0);
    CHECK_EQ(moves[0].status + moves[1].status, -EINVAL);
    CHECK_EQ(count_entries(core, files_root(core)), 1);
}

TEST(two_directories_cannot_be_moved_into_each_other_at_once)
{
    run_seeds(10, move_into_each_other);
}

struct watch {
    struct fs_handle file;
    uint64_t size;
};

static void create_watched(struct node_core *core, void *argument)
{
    struct watch *watch = argument;
    char name[] = "a";

    // Not on the shard of either node that uses it, nor on the root's.
    for (; inode_shard(watch->file.inode) < 3; name[0]++) {
        watch->file = files_create(core, files_root(core), name, FS_TYPE_FILE);
    }
}

static void check_size(struct node_core *core, void *argument)
{
    const struct watch *watch = argument;
    struct fs_attributes attributes;

    CHECK_EQ(fs_get_attributes(core->client, watch->file, &attributes), 0);
    CHECK_EQ(attributes.size, watch->size);
}

static void grow(struct node_core *core, void *argument)
{
    struct watch *watch = argument;
    files_truncate(core, watch->file, ++watch->size);
}

static void lease_to_node_2(struct sim *sim, struct rack *rack, struct watch *watch)
{
    // Long enough for the file to count as unchanged, whatever the wall clocks say.
    fiber_sleep(10 * SECOND);
    CHECK(rack_call(rack, 2, 0, check_size, watch));

    uint64_t before = sim_counters(sim)->network_bytes;
    for (int i = 0; i < 20; i++) {
        CHECK(rack_call(rack, 2, 0, check_size, watch));
    }
    CHECK(sim_counters(sim)->network_bytes - before < 20 * CODEC_ATTRIBUTES_BYTES);
}

static void change_under_leases(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct watch watch = {0};

    CHECK(rack_call(rack, 1, 0, create_watched, &watch));
    uint32_t owner = inode_shard(watch.file.inode) + 1;

    lease_to_node_2(sim, rack, &watch);
    CHECK(rack_call(rack, 3, 0, grow, &watch));
    CHECK(rack_call(rack, 2, 0, check_size, &watch));

    // The holder cannot be reached.
    lease_to_node_2(sim, rack, &watch);
    sim_link_cut(rack_machine(rack, owner), rack_machine(rack, 2));
    CHECK(rack_call(rack, 3, 0, grow, &watch));
    sim_heal(sim);
    CHECK(rack_call(rack, 2, 0, check_size, &watch));

    // The owner restarts, and knows nothing of the lease.
    lease_to_node_2(sim, rack, &watch);
    sim_machine_crash(rack_machine(rack, owner));
    rack_start_node(rack, owner);
    CHECK(rack_call(rack, 3, 0, grow, &watch));
    CHECK(rack_call(rack, 2, 0, check_size, &watch));
}

TEST(cached_attributes_save_messages_and_are_never_stale)
{
    sim_run_seeds(10, change_under_leases, NULL);
}
