// Orphans that a sweep cannot judge when it meets them.
#include "fs/shard/data/segments.h"
#include "fs/shard/host.h"
#include "fs/shard/walk.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

struct litter {
    struct node *node;
    struct twin twin;
    bool is_dropped;
};

static void write_file(struct node_core *core, void *twin)
{
    twin_create(core, twin, "file", MIB);
    twin_fill(core, twin, MIB);
}

// Leaves what a failed rebuild does, and keeps hold of the segment as a long scrub does.
static void drop_orphan_while_holding(struct node_core *core, void *argument)
{
    struct litter *litter = argument;
    struct shard *shard =
        shard_host_find(litter->node->shard_hosts, inode_shard(litter->twin.file.inode));
    struct segment_record record;
    struct walk walk;

    if (shard == NULL) {
        return;
    }
    struct operation operation = operation_in_background(shard);
    struct segment_owner *owner = &shard->store.owner;
    walk_begin(&walk, KEYS_SEGMENT, 0, UINT64_MAX);
    CHECK_EQ(walk_next(&walk, &operation), 1);
    segments_decode(&walk.value, &record);

    struct chunk orphan = segment_chunk(&record.segment, 0);
    orphan.address.name.copy++;
    CHECK(segment_hold(owner, &record.segment, CHUNK_CLASS_DATA));
    CHECK_EQ(segment_create_chunk(owner, CHUNK_CLASS_DATA, &orphan), 0);
    segment_owner_set_littered(owner, orphan.drive, true);
    fiber_sleep(10 * SECOND);
    segment_let_go(owner, record.segment.id);
    litter->is_dropped = true;
}

static void sweep_past_a_hold(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct litter litter = {0};

    CHECK(rack_call(rack, 1, 0, write_file, &litter.twin));
    uint64_t chunks = rack_count_chunks(rack, CHUNK_CLASS_DATA);
    for (uint32_t node = 1; !litter.is_dropped; node++) {
        litter.node = rack_node(rack, node);
        CHECK(rack_call(rack, node, 0, drop_orphan_while_holding, &litter));
    }
    fiber_sleep(10 * SECOND);
    CHECK_EQ(rack_count_chunks(rack, CHUNK_CLASS_DATA), chunks);
    CHECK(rack_call(rack, 2, 0, twin_check, &litter.twin));
}

TEST(an_orphan_of_a_held_segment_is_swept_once_that_is_let_go)
{
    sim_run_seeds(1, sweep_past_a_hold, NULL);
}
