// The store's behaviour on a drive that works, on one core and on four.

#include "nvme/chunk_store.h"

#include <stdatomic.h>
#include <string.h>

#include "base/sync.h"
#include "tests/support/memory_drive.h"

#define SHARD 5
#define ALL_CLASSES ((1U << CHUNK_CLASS_COUNT) - 1)

struct fixture {
    struct memory_drive *memory;
    struct drive drive;
    struct chunk_store *store;
};

static struct fixture set_up(uint64_t drive_bytes)
{
    struct fixture fixture = {.memory = memory_drive_create(drive_bytes)};
    fixture.drive = test_claim_drive(&fixture.memory->device, 1);
    struct error error;
    CHECK_EQ(chunk_store_open(&fixture.drive, &fixture.store, &error), 0);
    return fixture;
}

static void tear_down(struct fixture *fixture)
{
    chunk_store_close(fixture->store);
    memory_drive_destroy(fixture->memory);
}

static struct chunk_address create(struct chunk_store *store, uint64_t segment,
                                   enum chunk_class class)
{
    struct chunk_address address = {.name = {.segment = segment, .shard = SHARD, .piece = 2}};
    CHECK_EQ(chunk_store_create(store, address.name, class, 1, &address.slot), 0);
    return address;
}

// A block holds its chunk's segment number at both ends.
static int write_block(struct chunk_store *store, struct chunk_address address, uint32_t epoch,
                       uint32_t block)
{
    uint64_t words[BLOCK_BYTES / sizeof(uint64_t)] = {address.name.segment};
    words[ARRAY_LENGTH(words) - 1] = address.name.segment;
    struct payload payload = {0};
    payload_append(&payload, slice_copy(words, sizeof words));
    int result = chunk_store_write(store, address, epoch, block, &payload);
    payload_release(&payload);
    return result;
}

static int read_block(struct chunk_store *store, struct chunk_address address, uint32_t block)
{
    uint64_t segment = address.name.segment;
    struct slice bytes = slice_allocate(BLOCK_BYTES);
    int result = chunk_store_read(store, address, block, bytes);
    if (result == 0) {
        CHECK_BYTES(bytes.data, &segment, sizeof segment);
        CHECK_BYTES(bytes.data + BLOCK_BYTES - sizeof segment, &segment, sizeof segment);
    }
    slice_release(&bytes);
    return result;
}

DRIVE_TEST(every_slot_keeps_its_own_bytes_across_a_restart)
{
    struct fixture fixture = set_up(64 * MIB);
    struct chunk_address addresses[59];
    for (size_t i = 0; i < ARRAY_LENGTH(addresses); i++) {
        addresses[i] = create(fixture.store, i + 1, CHUNK_CLASS_JOURNAL);
        CHECK_EQ(write_block(fixture.store, addresses[i], 1, 0), 0);
        CHECK_EQ(write_block(fixture.store, addresses[i], 1, 255), 0);
    }
    chunk_store_close(fixture.store);

    uint64_t writes = fixture.memory->writes;
    struct error error;
    fixture.drive = test_open_drive(&fixture.memory->device);
    CHECK_EQ(chunk_store_open(&fixture.drive, &fixture.store, &error), 0);
    CHECK_EQ(fixture.memory->writes, writes); // so no chunk overwrote any metadata
    CHECK_EQ(chunk_store_usage(fixture.store).free, 0);
    for (size_t i = 0; i < ARRAY_LENGTH(addresses); i++) {
        CHECK_EQ(read_block(fixture.store, addresses[i], 0), 0);
        CHECK_EQ(read_block(fixture.store, addresses[i], 255), 0);
    }
    tear_down(&fixture);
}

DRIVE_TEST(a_stale_or_wrong_address_finds_nothing)
{
    struct fixture fixture = set_up(64 * MIB);
    create(fixture.store, 9, CHUNK_CLASS_DATA);
    struct chunk_address old = create(fixture.store, 1, CHUNK_CLASS_DATA);
    CHECK_EQ(chunk_store_free(fixture.store, old, 1), 0);
    struct chunk_address new = create(fixture.store, 2, CHUNK_CLASS_DATA);
    CHECK_EQ(new.slot, old.slot);
    CHECK_EQ(write_block(fixture.store, new, 1, 0), 0);

    struct chunk_address wrong[] = {old, new, new, new, new};
    wrong[1].name.shard++;
    wrong[2].name.piece++;
    wrong[3].slot++;
    wrong[4].slot = UINT32_MAX;
    for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++) {
        CHECK_EQ(read_block(fixture.store, wrong[i], 0), -ENOENT);
        CHECK_EQ(write_block(fixture.store, wrong[i], 1, 0), -ENOENT);
        CHECK_EQ(chunk_store_free(fixture.store, wrong[i], 1), 0);
    }
    CHECK_EQ(read_block(fixture.store, new, 0), 0);
    tear_down(&fixture);
}

DRIVE_TEST(bad_arguments_are_refused)
{
    struct fixture fixture = set_up(64 * MIB);
    struct chunk_store *store = fixture.store;
    struct chunk_address address = create(store, 1, CHUNK_CLASS_DATA);
    CHECK_EQ(write_block(store, address, 1, 256), -EINVAL);
    CHECK_EQ(read_block(store, address, UINT32_MAX), -EINVAL);

    uint32_t slot;
    struct chunk_name far = {.segment = 1, .shard = CHUNK_SHARD_LIMIT};
    CHECK_EQ(chunk_store_create(store, far, CHUNK_CLASS_DATA, 1, &slot), -EINVAL);
    CHECK_EQ(chunk_store_create(store, (struct chunk_name){0}, CHUNK_CLASS_DATA, 1, &slot),
             -EINVAL);
    CHECK_EQ(chunk_store_create(store, address.name, CHUNK_CLASS_COUNT, 1, &slot), -EINVAL);
    CHECK_EQ(chunk_store_fence(store, CHUNK_SHARD_LIMIT, 1), -EINVAL);
    CHECK_EQ(chunk_store_fence(store, CHUNK_SHARD_LIMIT - 1, 1), 0);
    tear_down(&fixture);
}

DRIVE_TEST(a_fence_stops_older_epochs_of_its_shard_alone)
{
    struct fixture fixture = set_up(64 * MIB);
    struct chunk_store *store = fixture.store;
    struct chunk_address address = create(store, 1, CHUNK_CLASS_DATA);
    CHECK_EQ(chunk_store_fence(store, SHARD + 1, 9), 0);
    CHECK_EQ(write_block(store, address, 1, 0), 0);

    CHECK_EQ(chunk_store_fence(store, SHARD, 3), 0);
    CHECK_EQ(chunk_store_fence(store, SHARD, 3), 0);
    CHECK_EQ(chunk_store_fence(store, SHARD, 2), -ESTALE);
    uint32_t slot;
    CHECK_EQ(chunk_store_create(store, address.name, CHUNK_CLASS_DATA, 2, &slot), -ESTALE);
    CHECK_EQ(write_block(store, address, 2, 1), -ESTALE);
    CHECK_EQ(chunk_store_free(store, address, 2), -ESTALE);
    CHECK_EQ(read_block(store, address, 0), 0);
    CHECK_EQ(write_block(store, address, 3, 1), 0);
    CHECK_EQ(write_block(store, address, 4, 2), 0);
    tear_down(&fixture);
}

static uint32_t fill(struct chunk_store *store, enum chunk_class class)
{
    for (uint32_t count = 0;; count++) {
        uint32_t slot;
        struct chunk_name name = {.segment = count + 1, .shard = SHARD, .piece = class};
        int result = chunk_store_create(store, name, class, 1, &slot);
        if (result != 0) {
            CHECK_EQ(result, -ENOSPC);
            return count;
        }
    }
}

DRIVE_TEST(each_class_finds_room_after_the_one_before_is_refused)
{
    uint64_t sizes[] = {16 * MIB, 64 * MIB, GIB};
    uint32_t reserves[] = {5, 8, 62};
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        struct fixture fixture = set_up(sizes[i]);
        struct chunk_usage usage = chunk_store_usage(fixture.store);
        CHECK_EQ(usage.data_reserve, reserves[i]);
        CHECK_EQ(fill(fixture.store, CHUNK_CLASS_DATA), usage.total - usage.data_reserve);
        CHECK(fill(fixture.store, CHUNK_CLASS_MOVER) > 0);
        CHECK(fill(fixture.store, CHUNK_CLASS_TREE) > 0);
        CHECK(fill(fixture.store, CHUNK_CLASS_JOURNAL) > 0);
        CHECK_EQ(chunk_store_usage(fixture.store).free, 0);
        tear_down(&fixture);
    }
    struct fixture large = set_up(TIB);
    CHECK_EQ(chunk_store_usage(large.store).data_reserve, 4096);
    tear_down(&large);
}

DRIVE_TEST(a_listing_pages_through_one_shards_chosen_classes)
{
    struct fixture fixture = set_up(64 * MIB);
    for (uint64_t segment = 1; segment <= 20; segment++) {
        create(fixture.store, segment, segment % CHUNK_CLASS_COUNT);
    }
    struct chunk_listing page[2];
    uint32_t cursor = 0;
    CHECK_EQ(chunk_store_list(fixture.store, SHARD + 1, ALL_CLASSES, &cursor, page, 2), 0);

    cursor = 0;
    uint64_t expected = CHUNK_CLASS_TREE;
    int count;
    while ((count = chunk_store_list(fixture.store, SHARD, 1 << CHUNK_CLASS_TREE, &cursor, page,
                                     2)) > 0) {
        for (int i = 0; i < count; i++) {
            CHECK_EQ(page[i].address.name.segment, expected);
            CHECK_EQ(page[i].address.name.piece, 2);
            CHECK_EQ(page[i].address.slot, expected - 1);
            CHECK_EQ(page[i].class, CHUNK_CLASS_TREE);
            expected += CHUNK_CLASS_COUNT;
        }
    }
    CHECK_EQ(count, 0);
    CHECK_EQ(expected, 22);
    tear_down(&fixture);
}

struct job {
    struct chunk_store *store;
    struct chunk_address address;
    bool done;
};

static void run_create(void *argument)
{
    struct job *job = argument;
    job->address = create(job->store, job->address.name.segment, CHUNK_CLASS_DATA);
}

static void run_free(void *argument)
{
    struct job *job = argument;
    CHECK_EQ(chunk_store_free(job->store, job->address, 1), 0);
    job->done = true;
}

static void run_read(void *argument)
{
    struct job *job = argument;
    CHECK_EQ(read_block(job->store, job->address, 0), 0);
}

static void run_write(void *argument)
{
    struct job *job = argument;
    CHECK_EQ(write_block(job->store, job->address, 1, 0), 0);
}

static void run_fence(void *argument)
{
    struct job *job = argument;
    CHECK_EQ(chunk_store_fence(job->store, SHARD, 2), 0);
    job->done = true;
}

DRIVE_TEST(concurrent_changes_share_their_writes)
{
    struct fixture fixture = set_up(256 * MIB);
    create(fixture.store, 1000, CHUNK_CLASS_DATA);
    struct job jobs[100];
    for (size_t i = 0; i < ARRAY_LENGTH(jobs); i++) {
        jobs[i] = (struct job){.store = fixture.store, .address.name.segment = i + 1};
    }
    uint64_t writes = fixture.memory->writes;
    fiber_for_each(run_create, jobs, ARRAY_LENGTH(jobs), sizeof jobs[0]);
    fiber_for_each(run_free, jobs, ARRAY_LENGTH(jobs), sizeof jobs[0]);
    // A turn that runs long may split a group, so this leaves room above the two that it takes.
    CHECK(fixture.memory->writes - writes <= 10 * LAYOUT_ZONES);
    tear_down(&fixture);
}

// Starts `first` and holds its I/O. `second`, run twice at once, must wait for it.
static void check_waits_for(fiber_function first, fiber_function second)
{
    struct fixture fixture = set_up(64 * MIB);
    struct job job = {fixture.store, create(fixture.store, 1, CHUNK_CLASS_DATA), false};
    struct job twin = job;
    run_write(&job);
    uint32_t were_free = chunk_store_usage(fixture.store).free;
    fixture.memory->held_from = layout_slot_offset(&fixture.drive.label.layout, job.address.slot);
    fixture.memory->held_until = fixture.memory->held_from + BLOCK_BYTES;

    struct fiber_group group = {0};
    fiber_group_spawn(&group, first, &job);
    fiber_group_spawn(&group, second, &job);
    fiber_group_spawn(&group, second, &twin);
    for (size_t turn = 0; turn < 1000; turn++) {
        fiber_yield();
    }
    CHECK(!job.done);
    CHECK(second == run_free || !twin.done);
    CHECK_EQ(chunk_store_usage(fixture.store).free, were_free);
    CHECK_EQ(write_block(fixture.store, job.address, 1, 1), second == run_free ? -ENOENT : -ESTALE);

    memory_drive_restore(fixture.memory);
    fiber_group_wait(&group);
    CHECK_EQ(chunk_store_usage(fixture.store).free, were_free + (second == run_free));
    tear_down(&fixture);
}

DRIVE_TEST(a_free_waits_for_reads_and_writes_in_flight)
{
    check_waits_for(run_read, run_free);
    check_waits_for(run_write, run_free);
}

DRIVE_TEST(a_fence_waits_for_writes_in_flight)
{
    check_waits_for(run_write, run_fence);
}

// ---- Four threads

#define THREADS 4
#define FIBERS_PER_THREAD 4
#define ROUNDS 1500
#define BOARD_PLACES 4

struct arena {
    struct fixture fixture;
    struct block_operations watched;
    const struct block_operations *real;
    _Atomic uint64_t next_segment;
    _Atomic uint32_t epoch;  // the newest that anyone has tried to fence at
    _Atomic uint32_t fenced; // one whose fence has returned
    // Chunks that anyone may read, as segment and slot. Their creators free them at any time.
    _Atomic uint64_t board[BOARD_PLACES];
    _Atomic uint64_t reads_served;
    _Atomic uint64_t reads_gone;
    _Atomic uint64_t refused;
};

static struct arena arena;

struct runner {
    struct core *core;
    struct random random;
};

// A chunk's second block gives its writer's epoch. It must land before a higher fence returns.
static int watch_write(struct block_device *device, uint64_t offset, const struct payload *payload)
{
    uint32_t words[2];
    payload_copy_out(payload, 0, words, sizeof words);
    bool watched = offset % MIB == BLOCK_BYTES && words[0] == UINT32_MAX;
    if (watched && random_below(random_of_core(), 20) == 0) {
        fiber_sleep(MILLISECOND); // longer than a fence's own writes take
    }
    int result = arena.real->write(device, offset, payload);
    CHECK(!watched || words[1] >= arena.fenced);
    return result;
}

static int write_epoch(struct chunk_address address, uint32_t epoch)
{
    uint32_t words[BLOCK_BYTES / sizeof(uint32_t)] = {UINT32_MAX, epoch};
    struct payload payload = {0};
    payload_append(&payload, slice_copy(words, sizeof words));
    int result = chunk_store_write(arena.fixture.store, address, epoch, 1, &payload);
    payload_release(&payload);
    return result;
}

static bool was_stale(int result)
{
    CHECK(result == 0 || result == -ESTALE);
    arena.refused += result == -ESTALE;
    return result == -ESTALE;
}

static void read_from_board(struct runner *runner)
{
    uint64_t posted = arena.board[random_below(&runner->random, BOARD_PLACES)];
    struct chunk_address address = {{.segment = posted >> 32, .shard = SHARD}, (uint32_t)posted};
    int result = read_block(arena.fixture.store, address, 0);
    CHECK(result == 0 || result == -ENOENT);
    arena.reads_served += result == 0;
    arena.reads_gone += result == -ENOENT;
}

static void live_one_chunk(struct runner *runner)
{
    struct chunk_store *store = arena.fixture.store;
    struct chunk_address address = {.name = {.segment = ++arena.next_segment, .shard = SHARD}};
    if (was_stale(chunk_store_create(store, address.name, CHUNK_CLASS_DATA, arena.epoch,
                                     &address.slot))) {
        return;
    }
    uint32_t epoch = arena.epoch;
    if (!was_stale(write_block(store, address, epoch, 0))) {
        arena.board[address.name.segment % BOARD_PLACES] =
            address.name.segment << 32 | address.slot;
    }
    was_stale(write_epoch(address, epoch));
    read_from_board(runner);
    while (was_stale(chunk_store_free(store, address, arena.epoch))) {
    }
    read_from_board(runner);
}

static void play(void *argument)
{
    struct runner *runner = argument;
    for (size_t round = 0; round < ROUNDS; round++) {
        live_one_chunk(runner);
        if (random_below(&runner->random, 20) == 0) {
            uint32_t epoch = ++arena.epoch;
            if (!was_stale(chunk_store_fence(arena.fixture.store, SHARD, epoch))) {
                arena.fenced = epoch;
            }
        }
    }
}

static void play_on_core(void *argument)
{
    struct runner *runner = argument;
    core_call(runner->core, play, runner);
}

DRIVE_TEST(four_threads_create_write_read_free_and_fence_at_once)
{
    struct core *cores[THREADS];
    struct error error;
    CHECK_EQ(reactor_start(&(struct reactor_options){0}, THREADS, cores, &error), 0);
    arena.fixture = set_up(64 * MIB);
    arena.real = arena.fixture.memory->device.operations;
    arena.watched = (struct block_operations){.read = arena.real->read, .write = watch_write};
    arena.fixture.memory->device.operations = &arena.watched;

    struct runner runners[THREADS * FIBERS_PER_THREAD];
    for (size_t i = 0; i < ARRAY_LENGTH(runners); i++) {
        runners[i] = (struct runner){.core = cores[i % THREADS], .random.state = i};
    }
    fiber_for_each(play_on_core, runners, ARRAY_LENGTH(runners), sizeof runners[0]);

    CHECK(arena.reads_served > 0 && arena.reads_gone > 0 && arena.refused > 0);
    struct chunk_usage usage = chunk_store_usage(arena.fixture.store);
    CHECK_EQ(usage.free, usage.total);
    tear_down(&arena.fixture);
}
