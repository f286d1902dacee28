#include "nvme/drive.h"

#include <string.h>

#include "nvme/chunk_store.h"
#include "nvme/label.h"
#include "nvme/node_state.h"
#include "tests/support/memory_drive.h"

#define DRIVE_BYTES (64 * MIB)

static enum drive_state state_of(struct memory_drive *memory)
{
    uint64_t writes = memory->writes;
    enum drive_state state = drive_inspect(&memory->device).state;
    CHECK_EQ(memory->writes, writes);
    return state;
}

static void check_refused(struct memory_drive *memory, int code, const char *reason)
{
    uint64_t writes = memory->writes;
    struct drive_identity identity = test_identity(9);
    struct error error;
    CHECK_EQ(drive_claim(&memory->device, &identity, &error), code);
    CHECK_CONTAINS(error.message, reason);
    struct drive drive;
    CHECK(drive_open(&memory->device, &drive, &error) < 0);
    CHECK_CONTAINS(error.message, reason);
    CHECK_EQ(memory->writes, writes);
}

static void check_empty_and_usable(const struct drive *drive)
{
    struct chunk_store *store;
    struct error error;
    CHECK_EQ(chunk_store_open(drive, &store, &error), 0);
    CHECK_EQ(chunk_store_usage(store).free, drive->label.layout.chunk_count);
    chunk_store_close(store);

    struct node_state *state = node_state_open(drive, 1);
    struct slice bytes;
    CHECK_EQ(node_state_read(state, NODE_RECORD_RAFT, &bytes), -ENOENT);
    CHECK_EQ(node_state_read(state, NODE_RECORD_IDENTITY, &bytes), -ENOENT);
    node_state_close(state);
}

static void check_layout(uint64_t drive_bytes, uint64_t chunk_bytes)
{
    struct layout layout = layout_plan(drive_bytes, chunk_bytes);
    CHECK(layout.slot_table.offset + layout.slot_table.size <= layout.zone_bytes);
    CHECK((layout.slot_table.size / BLOCK_BYTES - 1) * LAYOUT_SLOTS_PER_BLOCK >=
          layout.chunk_count);
    CHECK(layout.zone_offsets[2] + layout.zone_bytes + MIB <= drive_bytes);

    uint32_t edges[] = {0, layout.front_chunk_count - 1, layout.front_chunk_count,
                        layout.chunk_count - 1};
    for (size_t i = 0; i < ARRAY_LENGTH(edges); i++) {
        if (edges[i] >= layout.chunk_count) {
            continue;
        }
        uint64_t start = layout_slot_offset(&layout, edges[i]);
        size_t zone = start > layout.zone_offsets[1] ? 1 : 0;
        CHECK_EQ(start % MIB, 0);
        CHECK(start >= layout.zone_offsets[zone] + layout.zone_bytes);
        CHECK(start + chunk_bytes <= layout.zone_offsets[zone + 1]);
    }
}

TEST(slots_are_aligned_and_clear_of_the_zones_at_any_size)
{
    for (uint64_t size = LAYOUT_DRIVE_BYTES_MIN; size < 1024 * TIB; size += size / 7 + 512) {
        for (uint64_t chunk_mib = 1; chunk_mib <= 256; chunk_mib += chunk_mib / 2 + 1) {
            check_layout(size, chunk_mib * MIB);
        }
    }
}

TEST(the_chunk_count_follows_from_the_sizes)
{
    CHECK_EQ(drive_chunk_count(64 * MIB, MIB), 59);
    CHECK_EQ(drive_chunk_count(8 * TIB, MIB), LAYOUT_SLOT_LIMIT);
    CHECK_EQ(drive_chunk_count(15 * MIB, MIB), 0);
    CHECK_EQ(drive_chunk_count(64 * MIB, 64 * MIB), 0);
    CHECK_EQ(drive_chunk_count(TIB, 0), 0);
    CHECK_EQ(drive_chunk_count(TIB, MIB + BLOCK_BYTES), 0);
    CHECK_EQ(drive_chunk_count(TIB, 512 * MIB), 0);
    CHECK_EQ(drive_smallest_chunk_bytes(TIB), MIB);
    CHECK_EQ(drive_smallest_chunk_bytes(30720000000000), 32 * MIB);
}

DRIVE_TEST(a_claimed_drive_tells_its_identity_and_is_not_claimed_again)
{
    struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
    CHECK_EQ(state_of(memory), DRIVE_BLANK);
    struct drive drive = test_claim_drive(&memory->device, 3);
    struct drive_identity identity = test_identity(3);
    CHECK(label_same_identity(&drive.label.identity, &identity));
    check_empty_and_usable(&drive);

    uint64_t writes = memory->writes;
    test_claim_drive(&memory->device, 3);
    struct error error;
    identity.cluster_id[0]++;
    CHECK_EQ(drive_claim(&memory->device, &identity, &error), -EEXIST);
    CHECK_EQ(memory->writes, writes);
    memory_drive_destroy(memory);
}

DRIVE_TEST(a_claim_writes_little_however_large_the_drive)
{
    struct memory_drive *memory = memory_drive_create(2 * TIB);
    struct drive drive = test_claim_drive(&memory->device, 1);
    check_empty_and_usable(&drive);
    CHECK(memory->bytes_written < 256 * KIB);
    memory_drive_destroy(memory);
}

// Returns whether the cut came before the claim's end.
static bool claim_until_cut(struct memory_drive *memory, uint64_t nth, enum tear tear)
{
    struct drive_identity identity = test_identity(1);
    struct error error;
    memory_drive_cut_power(memory, nth, tear);
    int result = drive_claim(&memory->device, &identity, &error);
    CHECK_EQ(result, memory->dead ? -EIO : 0);
    memory_drive_restore(memory);
    return result < 0;
}

DRIVE_TEST(a_claim_resumes_after_power_cuts_at_any_write)
{
    unsigned seen[DRIVE_UNREADABLE + 1] = {0};
    for (enum tear tear = 0; tear < TEAR_COUNT; tear++) {
        bool cut = true;
        for (uint64_t nth = 1; cut; nth++) {
            struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
            cut = claim_until_cut(memory, nth, tear);
            seen[state_of(memory)]++;
            claim_until_cut(memory, 1, TEAR_GARBAGE);
            claim_until_cut(memory, nth, tear);

            struct drive drive = test_claim_drive(&memory->device, 1);
            check_empty_and_usable(&drive);
            memory_drive_destroy(memory);
        }
    }
    CHECK(seen[DRIVE_BLANK] > 0 && seen[DRIVE_HALF_CLAIMED] > 0 && seen[DRIVE_CLAIMED] > 0);
    CHECK_EQ(seen[DRIVE_FOREIGN], 0);
}

DRIVE_TEST(a_half_claimed_drive_takes_a_new_identity)
{
    struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
    CHECK(claim_until_cut(memory, 15, TEAR_NEW));
    CHECK_EQ(state_of(memory), DRIVE_HALF_CLAIMED);
    struct drive drive = test_claim_drive(&memory->device, 2);
    CHECK_EQ(drive.label.identity.drive_id, 2);
    check_empty_and_usable(&drive);
    memory_drive_destroy(memory);
}

DRIVE_TEST(one_stray_byte_near_either_end_makes_a_drive_foreign)
{
    uint64_t places[] = {0, 5000, MIB - 1, MIB + 70000, DRIVE_BYTES - MIB, DRIVE_BYTES - 1};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
        memory->bytes[places[i]] = 0xff;
        check_refused(memory, -EEXIST, "holds unknown data at byte");
        memory_drive_destroy(memory);
    }
}

DRIVE_TEST(a_full_drive_whose_ends_were_zeroed_is_foreign)
{
    struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
    memset(memory->bytes + 10 * MIB, 'x', 10 * MIB);
    check_refused(memory, -EEXIST, "holds unknown data at byte");
    memory_drive_destroy(memory);
}

DRIVE_TEST(a_drive_that_reads_as_all_ones_is_blank)
{
    struct memory_drive *memory = memory_drive_create(LAYOUT_DRIVE_BYTES_MIN);
    memset(memory->bytes, 0xff, LAYOUT_DRIVE_BYTES_MIN);
    struct drive drive = test_claim_drive(&memory->device, 1);
    check_empty_and_usable(&drive);
    memory_drive_destroy(memory);
}

DRIVE_TEST(a_file_system_made_over_our_drive_is_left_alone)
{
    uint64_t places[] = {0, LAYOUT_PARTITION_OFFSET};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
        test_claim_drive(&memory->device, 1);
        memcpy(memory->bytes + places[i], "XFSB", sizeof "XFSB");
        check_refused(memory, -EEXIST, "holds an XFS file system");
        memory_drive_destroy(memory);
    }
}

DRIVE_TEST(unreadable_is_not_blank)
{
    uint64_t places[] = {0, 500 * KIB, MIB, DRIVE_BYTES / 2, DRIVE_BYTES - 1};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
        memory->unreadable = places[i];
        CHECK_EQ(state_of(memory), DRIVE_UNREADABLE);
        check_refused(memory, -EIO, "cannot be read at byte");
        memory_drive_destroy(memory);
    }
}

DRIVE_TEST(any_one_label_restores_the_others_and_the_gpt)
{
    struct memory_drive *good = memory_drive_create(DRIVE_BYTES);
    struct layout layout = test_claim_drive(&good->device, 1).label.layout;
    for (size_t kept = 0; kept < LAYOUT_ZONES; kept++) {
        struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
        test_claim_drive(&memory->device, 1);
        uint64_t places[] = {0, DRIVE_BYTES - BLOCK_BYTES,
                             layout.zone_offsets[(kept + 1) % LAYOUT_ZONES],
                             layout.zone_offsets[(kept + 2) % LAYOUT_ZONES]};
        for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
            memory_drive_rot(memory, places[i]);
        }
        memory->unreadable = places[2];
        test_open_drive(&memory->device);
        for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
            CHECK_BYTES(memory->bytes + places[i], good->bytes + places[i], BLOCK_BYTES);
        }
        memory_drive_destroy(memory);
    }
    memory_drive_destroy(good);
}

DRIVE_TEST(a_drive_with_no_label_left_is_never_claimed_afresh)
{
    struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
    struct layout layout = test_claim_drive(&memory->device, 1).label.layout;
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        memory_drive_rot(memory, layout.zone_offsets[zone]);
    }
    check_refused(memory, -EEXIST, "a Weft partition with no valid label");
    memory_drive_destroy(memory);
}

static void put_label(struct memory_drive *memory, const struct drive_label *label, size_t zone)
{
    struct slice block = label_encode(label, LABEL_COMPLETE);
    CHECK_EQ(block_write_slice(&memory->device, label->layout.zone_offsets[zone], block), 0);
    slice_release(&block);
}

DRIVE_TEST(another_drives_label_is_outvoted)
{
    struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
    struct drive_label stray = test_claim_drive(&memory->device, 1).label;
    stray.identity = test_identity(2);
    put_label(memory, &stray, 0);
    CHECK_EQ(test_open_drive(&memory->device).label.identity.drive_id, 1);

    put_label(memory, &stray, 0);
    memory_drive_rot(memory, stray.layout.zone_offsets[1]);
    check_refused(memory, -EEXIST, "contradict each other");
    memory_drive_destroy(memory);
}

DRIVE_TEST(a_newer_format_is_refused_untouched)
{
    struct memory_drive *memory = memory_drive_create(DRIVE_BYTES);
    struct drive drive = test_claim_drive(&memory->device, 1);
    drive.label.format_version++;
    put_label(memory, &drive.label, 2);
    check_refused(memory, -EEXIST, "has format version 2");
    struct error error;
    CHECK_EQ(drive_open(&memory->device, &drive, &error), -EPROTONOSUPPORT);
    memory_drive_destroy(memory);
}

DRIVE_TEST(a_drive_may_grow_but_not_shrink)
{
    struct memory_drive *memory = memory_drive_create(2 * DRIVE_BYTES);
    memory->device.size_bytes = DRIVE_BYTES;
    struct drive drive = test_claim_drive(&memory->device, 1);

    memory->device.size_bytes = DRIVE_BYTES - MIB;
    struct error error;
    CHECK_EQ(drive_open(&memory->device, &drive, &error), -EINVAL);
    CHECK_CONTAINS(error.message, "has shrunk");

    memory->device.size_bytes = 2 * DRIVE_BYTES;
    drive = test_open_drive(&memory->device);
    CHECK_EQ(drive.label.layout.drive_bytes, DRIVE_BYTES);
    check_empty_and_usable(&drive);
    memory_drive_destroy(memory);
}
