// The rule of chunk reuse.
#include "base/memory.h"
#include "base/sync.h"
#include "fs/shard/protocol.h"
#include "tests/sim/rules/lab.h"

#define UNUSED_SHARD 1000
#define DRIVE 2

struct bench {
    struct rack *rack;
    struct ec *ec;
    struct chunk chunk;
    void (*steps)(struct bench *bench);
};

static int create(struct bench *bench, struct chunk *chunk, uint64_t segment, uint32_t epoch)
{
    *chunk = (struct chunk){DRIVE, .address.name = {.segment = segment, .shard = UNUSED_SHARD}};
    return chunk_create(bench->ec, chunk, CHUNK_CLASS_DATA, epoch);
}

static int fill(struct bench *bench, struct chunk chunk, uint32_t epoch, uint8_t byte)
{
    struct slice block = slice_allocate(BLOCK_BYTES);
    struct payload payload = {0};
    memset(block.data, byte, BLOCK_BYTES);
    payload_append(&payload, block);
    int status = chunk_write(bench->ec, chunk, epoch, 0, &payload);
    payload_release(&payload);
    return status;
}

// Returns the chunk's first byte, or an error.
static int first_byte(struct bench *bench, struct chunk chunk)
{
    struct slice block = {0};
    int status = chunk_read(bench->ec, chunk, 0, 1, &block);
    status = status == 0 ? block.data[0] : status;
    slice_release(&block);
    return status;
}

static void run_steps(struct node_core *core, void *argument)
{
    struct bench *bench = argument;
    bench->ec = core->ec;
    bench->steps(bench);
}

static void create_first(struct bench *bench)
{
    CHECK_EQ(create(bench, &bench->chunk, 1, 1), 0);
}

static void on_node_1(struct bench *bench, void (*steps)(struct bench *))
{
    bench->steps = steps;
    lab_call(bench->rack, 1, run_steps, bench);
}

static void run_bench(struct sim *sim, void *argument)
{
    const struct bench *plan = argument;
    struct bench bench = {.rack = rack_create(sim, &(struct rack_shape){0})};
    on_node_1(&bench, create_first);
    on_node_1(&bench, plan->steps);
}

static void act_from_an_old_epoch(struct bench *bench)
{
    struct chunk other;
    CHECK_EQ(fill(bench, bench->chunk, 1, 'a'), 0);
    CHECK_EQ(chunk_fence(bench->ec, DRIVE, UNUSED_SHARD, 2), 0);
    CHECK_EQ(create(bench, &other, 2, 1), -ESTALE);
    CHECK_EQ(fill(bench, bench->chunk, 1, 'b'), -ESTALE);
    CHECK_EQ(chunk_free(bench->ec, bench->chunk, 1), -ESTALE);
    CHECK_EQ(first_byte(bench, bench->chunk), 'a');
}

TEST(create_write_and_free_carry_the_epoch)
{
    sim_run_seeds(1, run_bench, &(struct bench){.steps = act_from_an_old_epoch});
}

static struct chunk replace(struct bench *bench)
{
    struct chunk heir;
    CHECK_EQ(chunk_free(bench->ec, bench->chunk, 1), 0);
    CHECK_EQ(create(bench, &heir, 2, 1), 0);
    CHECK_EQ(heir.address.slot, bench->chunk.address.slot);
    CHECK_EQ(fill(bench, heir, 1, 'b'), 0);
    return heir;
}

static void write_to_a_stale_address(struct bench *bench)
{
    struct chunk heir = replace(bench);
    CHECK_EQ(fill(bench, bench->chunk, 1, 'a'), -ENOENT);
    CHECK_EQ(first_byte(bench, heir), 'b');
}

TEST(a_write_never_brings_a_chunk_back)
{
    sim_run_seeds(1, run_bench, &(struct bench){.steps = write_to_a_stale_address});
}

static void write_slowly(void *argument)
{
    struct bench *bench = argument;
    sim_drive_delay_write_at(rack_drive(bench->rack, DRIVE),
                             lab_offset(bench->rack, bench->chunk, 0), 500 * MILLISECOND);
    CHECK_EQ(fill(bench, bench->chunk, 1, 'a'), 0);
}

static void free_during_a_write(struct bench *bench)
{
    struct fiber_group writer = {0};
    fiber_group_spawn(&writer, write_slowly, bench);
    fiber_sleep(100 * MILLISECOND);
    struct chunk heir = replace(bench);
    fiber_group_wait(&writer);
    CHECK_EQ(first_byte(bench, heir), 'b');
}

TEST(a_slot_is_reused_only_when_its_writes_have_drained)
{
    sim_run_seeds(1, run_bench, &(struct bench){.steps = free_during_a_write});
}

static void free_first(struct bench *bench)
{
    CHECK_EQ(chunk_free(bench->ec, bench->chunk, 1), 0);
}

static void cut_power_after_a_free(struct sim *sim, void *argument)
{
    struct bench bench = {.rack = rack_create(sim, &(struct rack_shape){0})};
    struct lab_chunks found = {0};

    on_node_1(&bench, create_first);
    on_node_1(&bench, free_first);
    lab_restart(bench.rack, DRIVE);
    lab_list(bench.rack, DRIVE, UNUSED_SHARD, CHUNK_CLASS_DATA, &found);
    CHECK_EQ(found.count, 0);
}

TEST(a_free_is_durable_when_it_returns)
{
    sim_run_seeds(1, cut_power_after_a_free, NULL);
}

struct doomed {
    struct rack *rack;
    struct twin twin;
};

static void truncate_file(struct node_core *core, void *argument)
{
    struct twin *twin = argument;
    files_truncate(core, twin->file, 0);
}

static void truncate_in_vain(void *argument)
{
    struct doomed *doomed = argument;
    CHECK(!rack_call(doomed->rack, 1, 0, truncate_file, &doomed->twin));
}

// Returns the chunk's bytes, and holds up the write that follows its last batch.
static uint8_t *stall_journal(struct rack *rack, struct chunk copy)
{
    static const uint8_t zeros[BLOCK_BYTES];
    uint8_t *bytes = memory_allocate(MIB);
    uint32_t end = 0;

    sim_drive_peek(rack_drive(rack, copy.drive), lab_offset(rack, copy, 0), bytes, MIB);
    while (memcmp(bytes + end * BLOCK_BYTES, zeros, BLOCK_BYTES) != 0) {
        end++;
    }
    sim_drive_delay_write_at(rack_drive(rack, copy.drive), lab_offset(rack, copy, end), SECOND);
    return bytes;
}

// A truncation takes effect in memory, and a power cut undoes it.
static void undo_a_truncation(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){.memory_bytes = 64 * MIB});
    struct doomed doomed = {.rack = rack};
    struct lab_chunks journal = {0};
    uint8_t *saved[LAB_CHUNKS_MAX];

    lab_create(rack, 1, &doomed.twin, "file", 4 * MIB);
    CHECK_EQ(lab_write(rack, 1, &doomed.twin, 0, 4 * MIB), 0);
    fiber_sleep(3 * SECOND);
    for (uint32_t drive = 1; drive <= rack_drive_count(rack); drive++) {
        lab_list(rack, drive, inode_shard(doomed.twin.file.inode), CHUNK_CLASS_JOURNAL, &journal);
    }
    for (size_t i = 0; i < journal.count; i++) {
        saved[i] = stall_journal(rack, journal.chunks[i]);
    }
    fiber_spawn(truncate_in_vain, &doomed);
    fiber_sleep(500 * MILLISECOND);
    for (uint32_t node = 1; node <= rack_node_count(rack); node++) {
        sim_machine_cut_power(rack_machine(rack, node));
    }
    for (size_t i = 0; i < journal.count; i++) {
        struct chunk copy = journal.chunks[i];
        sim_drive_poke(rack_drive(rack, copy.drive), lab_offset(rack, copy, 0), saved[i], MIB);
        free(saved[i]);
    }
    rack_start_all(rack);
    lab_call(rack, 1, twin_check, &doomed.twin);
}

TEST(a_shard_frees_only_what_its_durable_state_no_longer_needs)
{
    sim_run_seeds(1, undo_a_truncation, NULL);
}

static void leave_orphans(struct node_core *core, void *argument)
{
    const uint64_t segments[] = {(uint64_t)1 << 32 | 1000, (uint64_t)1000 << 32 | 1};
    for (size_t i = 0; i < ARRAY_LENGTH(segments); i++) {
        struct chunk chunk = {DRIVE, .address.name.segment = segments[i]};
        CHECK_EQ(chunk_create(core->ec, &chunk, CHUNK_CLASS_DATA, 1000), 0);
    }
}

static void sweep_beside_a_newer_owner(struct sim *sim, void *argument)
{
    struct rack *rack = rack_create(sim, &(struct rack_shape){0});
    struct lab_chunks found = {0};

    lab_call(rack, 1, leave_orphans, NULL);
    lab_restart(rack, lab_owner_of(rack, shard_handle(0)));
    fiber_sleep(5 * SECOND);
    lab_list(rack, DRIVE, 0, CHUNK_CLASS_DATA, &found);
    CHECK_EQ(found.count, 1);
    CHECK_EQ(found.chunks[0].address.name.segment >> 32, 1000);
}

TEST(a_sweep_frees_orphans_but_those_of_newer_epochs)
{
    sim_run_seeds(1, sweep_beside_a_newer_owner, NULL);
}
