// The store's tables under power cuts, failed writes and rot, against a model of what was promised.

#include "base/sync.h"
#include "nvme/chunk_store.h"
#include "tests/support/memory_drive.h"

// Two blocks of the slot table, and two of the fence table.
#define DRIVE_BYTES (320 * MIB)
#define FIRST_CHUNKS 252
#define CHUNKS (FIRST_CHUNKS + 12)
#define FENCED_SHARDS 2
#define SHARD_STRIDE 1500
#define CHUNK_SHARD 9

enum fate {
    ABSENT,
    PRESENT,
    EITHER, // its last change failed
};

struct chunk {
    struct model *model;
    struct chunk_address address;
    enum fate fate;
};

struct model {
    struct memory_drive *memory;
    struct drive drive;
    struct chunk_store *store;
    struct chunk chunks[CHUNKS];
    uint32_t acknowledged_epochs[FENCED_SHARDS];
    uint32_t tried_epoch;
};

static void run_create(void *argument)
{
    struct chunk *chunk = argument;
    int result = chunk_store_create(chunk->model->store, chunk->address.name, CHUNK_CLASS_JOURNAL,
                                    1, &chunk->address.slot);
    CHECK(result == 0 || result == -EIO);
    chunk->fate = result == 0 ? PRESENT : EITHER;
}

static void run_free(void *argument)
{
    struct chunk *chunk = argument;
    if (chunk->fate == PRESENT) {
        int result = chunk_store_free(chunk->model->store, chunk->address, 1);
        CHECK(result == 0 || result == -EIO);
        chunk->fate = result == 0 ? ABSENT : EITHER;
    }
}

static void raise_fences(struct model *model)
{
    model->tried_epoch++;
    for (uint32_t i = 0; i < FENCED_SHARDS; i++) {
        int result = chunk_store_fence(model->store, i * SHARD_STRIDE, model->tried_epoch);
        CHECK(result == 0 || result == -EIO);
        if (result == 0) {
            model->acknowledged_epochs[i] = model->tried_epoch;
        }
    }
}

static void for_chunks(struct model *model, fiber_function change, size_t first, size_t count)
{
    fiber_for_each(change, &model->chunks[first], count, sizeof model->chunks[0]);
}

static void restart(struct model *model)
{
    if (model->store != NULL) {
        chunk_store_close(model->store);
    }
    struct error error;
    CHECK_EQ(chunk_store_open(&model->drive, &model->store, &error), 0);
}

static void set_up(struct model *model)
{
    *model = (struct model){.memory = memory_drive_create(DRIVE_BYTES)};
    model->drive = test_claim_drive(&model->memory->device, 1);
    restart(model);
    for (size_t i = 0; i < CHUNKS; i++) {
        model->chunks[i] = (struct chunk){.model = model,
                                          .address.name = {.segment = i + 1, .shard = CHUNK_SHARD}};
    }
    for_chunks(model, run_create, 0, FIRST_CHUNKS);
}

static void tear_down(struct model *model)
{
    chunk_store_close(model->store);
    memory_drive_destroy(model->memory);
}

// Changes that come alone and in groups, grow both tables, and reuse slots.
static void run_changes(struct model *model)
{
    for_chunks(model, run_create, FIRST_CHUNKS, 1);
    raise_fences(model);
    for_chunks(model, run_create, FIRST_CHUNKS + 1, 6);
    for_chunks(model, run_free, 0, 1);
    for_chunks(model, run_free, FIRST_CHUNKS, 5);
    raise_fences(model);
    for_chunks(model, run_create, FIRST_CHUNKS + 7, 5);
}

// Checks the store against the model, and settles what was open, so that it may not change again.
static void check_promises(struct model *model)
{
    struct chunk_listing listed[CHUNKS + 1];
    uint32_t cursor = 0;
    int count =
        chunk_store_list(model->store, CHUNK_SHARD, UINT32_MAX, &cursor, listed, CHUNKS + 1);
    CHECK(count >= 0);
    bool found[CHUNKS] = {false};
    for (int i = 0; i < count; i++) {
        uint64_t index = listed[i].address.name.segment - 1;
        CHECK(index < CHUNKS && !found[index]);
        found[index] = true;
        struct chunk *chunk = &model->chunks[index];
        CHECK(chunk->fate == EITHER || chunk->address.slot == listed[i].address.slot);
        chunk->address = listed[i].address;
    }
    for (size_t i = 0; i < CHUNKS; i++) {
        enum fate fate = found[i] ? PRESENT : ABSENT;
        CHECK(model->chunks[i].fate == EITHER || model->chunks[i].fate == fate);
        model->chunks[i].fate = fate;
    }
    struct chunk_usage usage = chunk_store_usage(model->store);
    CHECK_EQ(usage.free, usage.total - count);
    CHECK(!usage.damaged);

    for (uint32_t i = 0; i < FENCED_SHARDS; i++) {
        struct chunk_address nothing = {.name.shard = i * SHARD_STRIDE, .slot = UINT32_MAX};
        uint32_t epoch = model->acknowledged_epochs[i];
        CHECK(epoch == 0 || chunk_store_free(model->store, nothing, epoch - 1) == -ESTALE);
        CHECK_EQ(chunk_store_free(model->store, nothing, model->tried_epoch), 0);
    }
}

// Rots one zone's copy of both tables' roots and first two blocks.
static void rot_tables(struct model *model, size_t zone)
{
    const struct layout *layout = &model->drive.label.layout;
    for (size_t block = 0; block < 3; block++) {
        uint64_t base = layout->zone_offsets[zone] + block * BLOCK_BYTES;
        memory_drive_rot(model->memory, base + layout->slot_table.offset);
        memory_drive_rot(model->memory, base + layout->fence_table.offset);
    }
}

// Runs the changes until the power fails, and returns whether it did.
static bool change_until_cut(struct model *model, uint64_t nth, enum tear tear)
{
    memory_drive_cut_power(model->memory, nth, tear);
    run_changes(model);
    bool cut = model->memory->dead;
    memory_drive_restore(model->memory);
    return cut;
}

DRIVE_TEST(a_power_cut_at_any_write_keeps_every_promise)
{
    for (enum tear tear = 0; tear < TEAR_COUNT; tear++) {
        bool cut = true;
        uint64_t nth = 1;
        for (; cut; nth++) {
            struct model model;
            set_up(&model);
            cut = change_until_cut(&model, nth, tear);
            restart(&model);
            check_promises(&model);

            // What the restart showed is now as safe as an acknowledged change.
            rot_tables(&model, nth % LAYOUT_ZONES);
            rot_tables(&model, (nth + 1) % LAYOUT_ZONES);
            restart(&model);
            check_promises(&model);
            tear_down(&model);
        }
        CHECK(nth > 40);
    }
}

DRIVE_TEST(a_second_cut_during_the_repair_keeps_them_too)
{
    for (uint64_t second = 1; second <= LAYOUT_ZONES; second++) {
        bool cut = true;
        for (uint64_t nth = 1; cut; nth++) {
            struct model model;
            set_up(&model);
            cut = change_until_cut(&model, nth, TEAR_GARBAGE);
            chunk_store_close(model.store);
            model.store = NULL;

            memory_drive_cut_power(model.memory, second, TEAR_GARBAGE);
            struct error error;
            int result = chunk_store_open(&model.drive, &model.store, &error);
            CHECK(result == 0 || model.memory->dead);
            memory_drive_restore(model.memory);
            restart(&model);
            check_promises(&model);
            tear_down(&model);
        }
    }
}

DRIVE_TEST(unseen_rot_in_any_zone_and_then_a_cut_lose_nothing)
{
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        bool cut = true;
        for (uint64_t nth = 1; cut; nth++) {
            struct model model;
            set_up(&model);
            rot_tables(&model, zone);
            cut = change_until_cut(&model, nth, TEAR_GARBAGE);
            restart(&model);
            check_promises(&model);
            tear_down(&model);
        }
    }
}

DRIVE_TEST(failed_writes_and_then_a_cut_lose_nothing)
{
    for (uint64_t gap = 1; gap <= 2 * LAYOUT_ZONES; gap++) {
        bool cut = true;
        for (uint64_t nth = 1; cut; nth++) {
            struct model model;
            set_up(&model);
            model.memory->fail_at = model.memory->writes + nth;
            cut = change_until_cut(&model, nth + gap, TEAR_GARBAGE);
            restart(&model);
            check_promises(&model);
            tear_down(&model);
        }
    }
}

DRIVE_TEST(rot_of_any_two_copies_rolls_nothing_back_and_is_repaired)
{
    struct model model;
    set_up(&model);
    run_changes(&model);
    for (size_t kept = 0; kept < LAYOUT_ZONES; kept++) {
        rot_tables(&model, (kept + 1) % LAYOUT_ZONES);
        rot_tables(&model, (kept + 2) % LAYOUT_ZONES);
        restart(&model);
        check_promises(&model);
    }
    tear_down(&model);
}

DRIVE_TEST(a_drive_that_takes_no_writes_acknowledges_nothing_but_still_opens)
{
    struct model model;
    set_up(&model);
    model.memory->read_only = true;
    for (size_t attempt = 0; attempt < 2; attempt++) {
        CHECK_EQ(chunk_store_free(model.store, model.chunks[0].address, 1), -EIO);
        CHECK_EQ(chunk_store_fence(model.store, 0, 1), -EIO);
    }
    rot_tables(&model, 0);
    restart(&model);
    check_promises(&model);
    tear_down(&model);
}

static void rot_every_copy(struct model *model, uint32_t offset)
{
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        memory_drive_rot(model->memory, model->drive.label.layout.zone_offsets[zone] + offset);
    }
}

DRIVE_TEST(a_lost_slot_block_is_an_error_and_never_an_absence)
{
    struct model model;
    set_up(&model);
    rot_every_copy(&model, model.drive.label.layout.slot_table.offset + BLOCK_BYTES);
    for (size_t round = 0; round < 2; round++) {
        restart(&model);
        CHECK(chunk_store_usage(model.store).damaged);
        struct chunk_address lost = model.chunks[0].address;
        struct chunk_listing listing;
        uint32_t cursor = 0;
        CHECK_EQ(chunk_store_list(model.store, CHUNK_SHARD, UINT32_MAX, &cursor, &listing, 1),
                 -EIO);
        CHECK_EQ(chunk_store_read(model.store, lost, 0, (struct slice){0}), -EIO);
        CHECK_EQ(chunk_store_free(model.store, lost, 1), -EIO);

        struct chunk *fresh = &model.chunks[FIRST_CHUNKS + round];
        run_create(fresh);
        CHECK_EQ(fresh->fate, PRESENT);
        CHECK(fresh->address.slot >= LAYOUT_SLOTS_PER_BLOCK);
    }
    tear_down(&model);
}

DRIVE_TEST(a_lost_fence_block_lets_none_of_its_shards_change_anything)
{
    struct model model;
    set_up(&model);
    raise_fences(&model);
    rot_every_copy(&model, model.drive.label.layout.fence_table.offset + BLOCK_BYTES);
    restart(&model);
    CHECK(chunk_store_usage(model.store).damaged);
    CHECK_EQ(chunk_store_fence(model.store, CHUNK_SHARD, 5), -EIO);
    CHECK_EQ(chunk_store_free(model.store, model.chunks[0].address, 5), -EIO);
    CHECK_EQ(chunk_store_read(model.store, model.chunks[0].address, 0, (struct slice){0}), 0);
    CHECK_EQ(chunk_store_fence(model.store, SHARD_STRIDE, 5), 0);
    tear_down(&model);
}

DRIVE_TEST(a_lost_root_is_not_an_empty_table)
{
    struct model model;
    set_up(&model);
    rot_every_copy(&model, model.drive.label.layout.slot_table.offset);
    struct chunk_store *store;
    struct error error;
    CHECK_EQ(chunk_store_open(&model.drive, &store, &error), 0);
    CHECK(chunk_store_usage(store).damaged);
    struct chunk_listing listing;
    CHECK_EQ(chunk_store_list(store, 0, UINT32_MAX, &(uint32_t){0}, &listing, 1), -EIO);
    chunk_store_close(store);
    tear_down(&model);
}
