// The rules of retries and of transactions.
#include <stdio.h>

#include "fs/shard/protocol.h"
#include "tests/sim/rules/lab.h"

#define RACES 100

struct change {
    struct fs_caller caller;
    struct fs_handle file;
    uint64_t number; // a size, a name, or a count of links
    int status;
};

static void create(struct node_core *core, void *argument)
{
    struct change *change = argument;
    struct fs_attributes created = {0};
    change->file = files_root(core);
    change->status =
        fs_create(core->client, &change->caller, change->file, "file",
                  &(struct fs_creation){.type = FS_TYPE_FILE}, &created, &(struct fs_change){0});
    change->file.inode = created.inode;
}

static void retry_after_a_takeover(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct change first = {.caller.retry = {.session = 7, .sequence = 1}};
    struct change second = first;

    lab_call(rack, 2, create, &first);
    lab_restart(rack, lab_owner_of(rack, shard_handle(inode_shard(FS_ROOT_INODE))));
    lab_call(rack, 3, create, &second);
    CHECK_EQ(first.status, 0);
    CHECK_EQ(second.status, 0);
    CHECK_EQ(second.file.inode, first.file.inode);
}

TEST(a_retry_gets_the_first_result_from_a_new_owner)
{
    sim_run_seeds(1, retry_after_a_takeover, NULL);
}

static void resize(struct node_core *core, void *argument)
{
    struct change *change = argument;
    struct fs_settings settings = {.which = FS_SET_SIZE, .size = change->number};
    change->status = fs_set_attributes(core->client, &change->caller, change->file, &settings,
                                       &(struct fs_change){0});
}

static void deliver_a_copy_late(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct twin twin;

    lab_create(rack, 1, &twin, "file", KIB);
    struct change first = {.caller.retry = {.session = 7, .sequence = 1}, .file = twin.file};
    struct change second = first;
    second.caller.retry.sequence++;
    second.number = twin.size = KIB;
    lab_call(rack, 1, resize, &first);
    lab_call(rack, 1, resize, &second);
    lab_call(rack, 2, resize, &first);
    lab_call(rack, 1, twin_check, &twin);
}

TEST(a_late_copy_of_an_earlier_change_does_nothing)
{
    sim_run_seeds(1, deliver_a_copy_late, NULL);
}

static void add_link(struct node_core *core, void *argument)
{
    struct change *change = argument;
    char name[24];
    snprintf(name, sizeof name, "link%u", (unsigned)++change->number);
    CHECK_EQ(fs_link(core->client, &files_superuser, change->file, files_root(core), name,
                     &(struct fs_change){0}),
             0);
}

static void count_links(struct node_core *core, void *argument)
{
    const struct change *change = argument;
    struct fs_attributes attributes;
    CHECK_EQ(fs_get_attributes(core->client, change->file, &attributes), 0);
    CHECK_EQ(attributes.links, change->number);
}

// A file with one link, in another node's shard than its directory.
static struct change create_elsewhere(struct rack *rack)
{
    struct twin twin;
    char name[24];
    for (unsigned i = 0;; i++) {
        snprintf(name, sizeof name, "file%u", i);
        lab_create(rack, 1, &twin, name, 1);
        if (inode_shard(twin.file.inode) != inode_shard(FS_ROOT_INODE)) {
            return (struct change){.file = twin.file, .number = 1};
        }
    }
}

static void link_and_count(struct node_core *core, void *change)
{
    for (int i = 0; i < RACES; i++) {
        add_link(core, change);
        count_links(core, change);
    }
}

// The reader races the decision on its way to the participant.
static void read_right_after_a_link(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct change change = create_elsewhere(rack);
    sim_conditions(sim)->network.spike = 10 * MILLISECOND;
    sim_conditions(sim)->network.spike_permille = 200;
    lab_call(rack, lab_bystander(rack, change.file, 1), link_and_count, &change);
}

TEST(an_intent_blocks_readers_until_it_is_resolved)
{
    sim_run_seeds(2, read_right_after_a_link, NULL);
}

static void crash_the_participant(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct change change = create_elsewhere(rack);
    uint32_t coordinator = lab_owner_of(rack, shard_handle(inode_shard(FS_ROOT_INODE)));

    for (int i = 0; i < 3; i++) {
        lab_call(rack, coordinator, add_link, &change);
        lab_restart(rack, lab_owner_of(rack, change.file));
        lab_call(rack, coordinator, count_links, &change);
    }
}

TEST(a_participant_that_missed_the_decision_learns_it_from_the_coordinator)
{
    sim_run_seeds(2, crash_the_participant, NULL);
}
