// The rule of owner leases, as a user of files sees it. tests/sim/cluster/ watches the leases
// alone.
#include "tests/sim/rules/lab.h"

struct reader {
    struct twin twin;
    uint64_t acknowledged_size;
    uint64_t reads;
};

struct watch {
    struct reader *reader;
    struct node_core *core;
};

static void read_for_ever(void *argument)
{
    const struct watch *watch = argument;
    struct reader *reader = watch->reader;
    for (;; fiber_sleep(20 * MILLISECOND)) {
        uint64_t least = reader->acknowledged_size;
        struct fs_attributes attributes;
        if (fs_get_attributes(watch->core->client, reader->twin.file, &attributes) == 0) {
            CHECK(attributes.size >= least);
            reader->reads++;
        }
    }
}

static void start_reading(struct node_core *core, void *argument)
{
    struct watch *watch = argument;
    watch->core = core;
    fiber_spawn(read_for_ever, watch);
}

// A reader on the owner's node keeps asking, while the file grows through another.
static void write_behind_the_owners_back(struct sim *sim, void *pauses)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct reader reader = {0};
    struct watch watch = {.reader = &reader};

    lab_create(rack, 1, &reader.twin, "file", KIB);
    struct sim_machine *owner = rack_machine(rack, lab_owner_of(rack, reader.twin.file));
    uint32_t other = lab_bystander(rack, reader.twin.file, 0);
    lab_call(rack, lab_owner_of(rack, reader.twin.file), start_reading, &watch);
    fiber_sleep(SECOND);

    // The grant that the leader holds back reaches the paused node, and waits there.
    if (*(bool *)pauses) {
        sim_machine_pause(owner);
        fiber_sleep(200 * MILLISECOND);
    }
    sim_partition(&owner, 1);
    CHECK_EQ(lab_write(rack, other, &reader.twin, 0, KIB), 0);
    reader.acknowledged_size = KIB;
    sim_machine_resume(owner);
    fiber_sleep(2 * SECOND);

    uint64_t reads = reader.reads;
    sim_heal(sim);
    rack_wait_until_healthy(rack);
    fiber_sleep(5 * SECOND);
    CHECK(reads > 0 && reader.reads > reads);
}

TEST(an_owner_that_is_cut_off_serves_nothing_stale)
{
    sim_run_seeds(2, write_behind_the_owners_back, &(bool){false});
}

TEST(an_owner_that_wakes_to_an_old_grant_serves_nothing_stale)
{
    sim_run_seeds(4, write_behind_the_owners_back, &(bool){true});
}
