#include "nvme/node_state.h"

#include <string.h>

#include "base/memory.h"
#include "tests/support/memory_drive.h"

#define DRIVES 3
#define RAFT NODE_RECORD_RAFT

struct node {
    struct memory_drive *memory[DRIVES];
    struct drive drives[DRIVES];
    struct node_state *state;
};

static void set_up(struct node *node)
{
    node->state = NULL;
    for (uint32_t i = 0; i < DRIVES; i++) {
        node->memory[i] = memory_drive_create(64 * MIB);
        node->drives[i] = test_claim_drive(&node->memory[i]->device, i + 1);
    }
}

// Starts again with `count` of the drives, from number `first`.
static void restart(struct node *node, size_t first, size_t count)
{
    if (node->state != NULL) {
        node_state_close(node->state);
    }
    node->state = node_state_open(&node->drives[first], count);
}

static void tear_down(struct node *node)
{
    node_state_close(node->state);
    for (size_t i = 0; i < DRIVES; i++) {
        memory_drive_destroy(node->memory[i]);
    }
}

// Version N is 5000 N bytes of value N.
static int write_version(struct node *node, enum node_record record, uint8_t version)
{
    size_t size = (size_t)5000 * version;
    uint8_t *bytes = memory_allocate(size);
    memset(bytes, version, size);
    int result = node_state_write(node->state, record, bytes, size);
    free(bytes);
    return result;
}

// Returns the version, or the error.
static int read_version(struct node *node, enum node_record record)
{
    struct slice bytes;
    int result = node_state_read(node->state, record, &bytes);
    if (result == 0) {
        result = bytes.data[0];
        CHECK_EQ(bytes.size, 5000 * result);
        CHECK_BYTES(bytes.data, bytes.data + 1, bytes.size - 1);
        slice_release(&bytes);
    }
    return result;
}

static uint64_t raft_offset(const struct node *node, size_t zone)
{
    const struct layout *layout = &node->drives[0].label.layout;
    return layout->zone_offsets[zone] + layout->records[RAFT].offset;
}

static void rot_every_copy(struct node *node, size_t drive)
{
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        memory_drive_rot(node->memory[drive], raft_offset(node, zone));
    }
}

DRIVE_TEST(records_are_kept_apart_on_every_drive)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, DRIVES);
    CHECK_EQ(read_version(&node, RAFT), -ENOENT);
    CHECK_EQ(write_version(&node, RAFT, 9), 0);
    CHECK_EQ(write_version(&node, RAFT, 1), 0);
    CHECK_EQ(read_version(&node, NODE_RECORD_IDENTITY), -ENOENT);
    CHECK_EQ(write_version(&node, NODE_RECORD_IDENTITY, 2), 0);
    for (size_t i = 0; i < DRIVES; i++) {
        uint64_t writes = node.memory[i]->writes;
        restart(&node, i, 1);
        CHECK_EQ(read_version(&node, RAFT), 1);
        CHECK_EQ(read_version(&node, NODE_RECORD_IDENTITY), 2);
        CHECK_EQ(node.memory[i]->writes, writes);
    }
    CHECK_EQ(node_state_write(node.state, RAFT, NULL, 0), 0);
    restart(&node, 0, DRIVES);
    CHECK_EQ(read_version(&node, RAFT), -ENOENT);
    tear_down(&node);
}

DRIVE_TEST(a_record_fills_its_place_and_no_more)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, 1);
    CHECK_EQ(write_version(&node, NODE_RECORD_IDENTITY, 1), 0);
    size_t capacity = node_state_capacity(node.state, RAFT);
    uint8_t *zeros = memory_zeroed(capacity + 1, 1);
    CHECK_EQ(node_state_write(node.state, RAFT, zeros, capacity + 1), -EFBIG);
    CHECK_EQ(node_state_write(node.state, RAFT, zeros, capacity), 0);
    free(zeros);

    restart(&node, 0, 1);
    struct slice bytes;
    CHECK_EQ(node_state_read(node.state, RAFT, &bytes), 0);
    CHECK_EQ(bytes.size, capacity);
    slice_release(&bytes);
    CHECK_EQ(read_version(&node, NODE_RECORD_IDENTITY), 1);
    tear_down(&node);
}

// Returns whether the cut came before the end. With several drives, each stops at its own point.
static bool check_cut(size_t drives, uint64_t nth, enum tear tear)
{
    struct node node;
    set_up(&node);
    for (size_t i = 0; i < drives; i++) {
        memory_drive_cut_power(node.memory[i], nth + i, tear);
    }
    restart(&node, 0, drives);
    int acknowledged = -ENOENT;
    uint8_t version = 1;
    for (; version <= 3 && write_version(&node, RAFT, version) == 0; version++) {
        acknowledged = version;
    }
    bool cut = node.memory[0]->dead;
    for (size_t i = 0; i < drives; i++) {
        memory_drive_restore(node.memory[i]);
    }

    restart(&node, 0, drives);
    int found = read_version(&node, RAFT);
    CHECK(found == acknowledged || found == version);
    CHECK_EQ(read_version(&node, NODE_RECORD_IDENTITY), -ENOENT);

    // Every copy has been repaired, so any one is enough.
    memory_drive_rot(node.memory[0], raft_offset(&node, nth % LAYOUT_ZONES));
    memory_drive_rot(node.memory[0], raft_offset(&node, (nth + 1) % LAYOUT_ZONES));
    restart(&node, 0, 1);
    CHECK_EQ(read_version(&node, RAFT), found);
    tear_down(&node);
    return cut;
}

DRIVE_TEST(a_power_cut_at_any_write_leaves_the_old_record_or_the_new)
{
    for (size_t drives = 1; drives <= DRIVES; drives += DRIVES - 1) {
        for (enum tear tear = 0; tear < TEAR_COUNT; tear++) {
            uint64_t nth = 1;
            while (check_cut(drives, nth, tear)) {
                nth++;
            }
            CHECK(nth > 15);
        }
    }
}

DRIVE_TEST(rot_in_any_block_of_any_copy_rolls_nothing_back)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, 1);
    CHECK_EQ(write_version(&node, RAFT, 3), 0);
    CHECK_EQ(write_version(&node, RAFT, 2), 0);
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        for (size_t block = 0; block < 3; block++) {
            node.memory[0]->bytes[raft_offset(&node, zone) + block * BLOCK_BYTES + 8] ^= 0x40;
            restart(&node, 0, 1);
            CHECK_EQ(read_version(&node, RAFT), 2);
        }
    }
    tear_down(&node);
}

DRIVE_TEST(damaged_and_unreadable_are_not_never_written)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, 2);
    CHECK_EQ(write_version(&node, RAFT, 1), 0);
    rot_every_copy(&node, 0);
    node.memory[1]->dead = true;

    // The third drive is new, and its blank record proves nothing.
    restart(&node, 0, DRIVES);
    CHECK_EQ(read_version(&node, RAFT), -EIO);
    CHECK_EQ(write_version(&node, RAFT, 2), -EIO);

    memory_drive_restore(node.memory[1]);
    rot_every_copy(&node, 1);
    restart(&node, 0, DRIVES);
    CHECK_EQ(read_version(&node, RAFT), -EBADMSG);
    CHECK_EQ(write_version(&node, RAFT, 2), 0);
    CHECK_EQ(read_version(&node, RAFT), 2);
    tear_down(&node);
}

DRIVE_TEST(failed_drives_do_not_stop_the_node_and_catch_up_later)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, DRIVES);
    CHECK_EQ(write_version(&node, RAFT, 1), 0);
    node.memory[0]->dead = true;
    CHECK_EQ(write_version(&node, RAFT, 2), 0);

    rot_every_copy(&node, 1);
    restart(&node, 0, DRIVES);
    CHECK_EQ(read_version(&node, RAFT), 2);
    CHECK_EQ(read_version(&node, NODE_RECORD_IDENTITY), -ENOENT);

    memory_drive_restore(node.memory[0]);
    restart(&node, 0, 2);
    restart(&node, 0, 1);
    CHECK_EQ(read_version(&node, RAFT), 2);

    node.memory[0]->dead = true;
    CHECK_EQ(write_version(&node, RAFT, 3), -EIO);
    CHECK_EQ(read_version(&node, RAFT), 2);
    tear_down(&node);
}

DRIVE_TEST(a_drive_that_hangs_is_left_to_catch_up)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, DRIVES);
    node.memory[0]->held_until = NEVER;
    for (uint8_t version = 1; version <= 3; version++) {
        CHECK_EQ(write_version(&node, RAFT, version), 0);
    }
    memory_drive_restore(node.memory[0]);
    restart(&node, 0, 1);
    CHECK_EQ(read_version(&node, RAFT), 3);
    tear_down(&node);
}

DRIVE_TEST(a_cut_write_on_a_missing_drive_never_outranks_a_later_one)
{
    struct node node;
    set_up(&node);
    restart(&node, 0, 2);
    CHECK_EQ(write_version(&node, RAFT, 1), 0);
    memory_drive_cut_power(node.memory[0], 1, TEAR_NEW);
    memory_drive_cut_power(node.memory[1], 1, TEAR_OLD);
    CHECK_EQ(write_version(&node, RAFT, 2), -EIO);
    memory_drive_restore(node.memory[0]);
    memory_drive_restore(node.memory[1]);

    restart(&node, 1, 1);
    CHECK_EQ(read_version(&node, RAFT), 1);
    CHECK_EQ(write_version(&node, RAFT, 3), 0);
    restart(&node, 0, 2);
    CHECK_EQ(read_version(&node, RAFT), 3);
    tear_down(&node);
}
