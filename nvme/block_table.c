#include "nvme/block_table.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/sync.h"

#define OPEN_FIBERS 32

struct table_block {
    struct mirror mirror;
    uint64_t generation;
    // Counts of calls to touch: all so far, and those that a finished write has covered.
    uint64_t changes;
    uint64_t durable_changes;
    bool writing;
    _Atomic bool lost;
    struct waitlist written;
};

struct block_table {
    const struct drive *drive;
    const struct block_table_codec *codec;
    void *context;

    struct table_block root;
    uint32_t blocks_in_use;
    uint32_t next_to_load;
    _Atomic uint32_t lost_count;
    struct mutex growing;

    uint32_t capacity;
    struct table_block blocks[];
};

static int write_block(struct block_table *table, uint32_t index)
{
    uint8_t body[BLOCK_TABLE_BODY_BYTES];
    struct wire_writer writer = wire_writer(body, sizeof body);
    table->codec->encode(table->context, index, &writer);
    ASSERT(!writer.failed);

    struct table_block *block = &table->blocks[index];
    uint64_t changes = block->changes;
    int result = mirror_write(&block->mirror, ++block->generation, body, writer.size);
    if (result == 0) {
        block->durable_changes = changes;
    }
    return result;
}

static int write_root(struct block_table *table, uint32_t blocks_in_use)
{
    uint8_t body[sizeof blocks_in_use];
    struct wire_writer writer = wire_writer(body, sizeof body);
    wire_put_u32(&writer, blocks_in_use);
    int result = mirror_write(&table->root.mirror, ++table->root.generation, body, sizeof body);
    if (result == 0) {
        table->root.durable_changes = table->root.changes;
        table->blocks_in_use = blocks_in_use;
    }
    return result;
}

static bool root_covers(const struct block_table *table, uint32_t index)
{
    return index < table->blocks_in_use && table->root.durable_changes == table->root.changes;
}

// New blocks come first, so that the root never counts one that was not written.
static int cover_with_root(struct block_table *table, uint32_t index)
{
    int result = 0;
    mutex_lock(&table->growing);
    for (uint32_t i = table->blocks_in_use; i <= index && result == 0; i++) {
        result = write_block(table, i);
    }
    if (result == 0 && !root_covers(table, index)) {
        result = write_root(table, max_u64(table->blocks_in_use, index + 1));
    }
    mutex_unlock(&table->growing);
    return result;
}

void block_table_touch(struct block_table *table, uint32_t block)
{
    ASSERT(block < table->capacity && !table->blocks[block].lost);
    table->blocks[block].changes++;
}

int block_table_flush(struct block_table *table, uint32_t block)
{
    struct table_block *state = &table->blocks[block];
    uint64_t wanted = state->changes;
    if (wanted == 0 && block >= table->blocks_in_use) {
        return 0;
    }

    int result = root_covers(table, block) ? 0 : cover_with_root(table, block);
    while (result == 0 && state->durable_changes < wanted) {
        if (state->writing) {
            waitlist_wait(&state->written);
            continue;
        }
        state->writing = true;
        fiber_gather();
        result = write_block(table, block);
        state->writing = false;
        waitlist_wake_all(&state->written);
    }
    return result;
}

static void load_block(struct block_table *table, uint32_t index)
{
    struct table_block *block = &table->blocks[index];
    struct mirror_value value;
    int result = mirror_read(&block->mirror, BLOCK_BYTES, &value);
    struct wire_reader reader = wire_reader(value.body.data, value.body.size);
    block->lost = !table->codec->decode(table->context, index, result == 0 ? &reader : NULL);
    block->generation = value.generation;
    slice_release(&value.body);

    if (block->lost) {
        table->lost_count++;
    } else if (!value.whole) {
        // If this fails, the block stays changed, and whoever relies on it tries again.
        block_table_touch(table, index);
        result = write_block(table, index);
        log_warning("%s: %s a stale or damaged copy of block %" PRIu32 " of its %s",
                    table->drive->device->name, result == 0 ? "repaired" : "cannot repair", index,
                    table->codec->name);
    }
}

static void load_blocks(void *argument)
{
    struct block_table *table = argument;
    while (table->next_to_load < table->blocks_in_use) {
        load_block(table, table->next_to_load++);
    }
}

static int load_root(struct block_table *table)
{
    struct mirror_value value;
    int result = mirror_read(&table->root.mirror, BLOCK_BYTES, &value);
    if (result < 0) {
        return result;
    }
    // The empty value that a claim leaves reads as 0.
    struct wire_reader reader = wire_reader(value.body.data, value.body.size);
    table->blocks_in_use = wire_get_u32(&reader);
    table->root.generation = value.generation;
    slice_release(&value.body);
    if (table->blocks_in_use > table->capacity) {
        return -EBADMSG;
    }

    if (!value.whole) {
        table->root.changes++;
        result = write_root(table, table->blocks_in_use);
        log_warning("%s: %s a stale or damaged copy of the root of its %s",
                    table->drive->device->name, result == 0 ? "repaired" : "cannot repair",
                    table->codec->name);
    }
    return 0;
}

struct block_table *block_table_open(const struct drive *drive, struct zone_range range,
                                     const struct block_table_codec *codec, void *context)
{
    uint32_t capacity = range.size / BLOCK_BYTES - 1;
    struct block_table *opened =
        memory_zeroed(1, sizeof *opened + capacity * sizeof opened->blocks[0]);
    opened->drive = drive;
    opened->codec = codec;
    opened->context = context;
    opened->capacity = capacity;
    opened->root.mirror = (struct mirror){.drive = drive, .offset = range.offset};
    for (uint32_t i = 0; i < capacity; i++) {
        opened->blocks[i].mirror =
            (struct mirror){.drive = drive, .offset = range.offset + (1 + i) * BLOCK_BYTES};
    }

    if (load_root(opened) < 0) {
        log_error("%s: the root of its %s has no valid copy", drive->device->name, codec->name);
        opened->blocks_in_use = capacity;
        opened->root.changes++;
    }
    struct fiber_group loaders = {0};
    for (size_t i = 0; i < min_u64(OPEN_FIBERS, opened->blocks_in_use); i++) {
        fiber_group_spawn(&loaders, load_blocks, opened);
    }
    fiber_group_wait(&loaders);
    if (block_table_has_losses(opened)) {
        log_error("%s: its %s has no valid copy of %" PRIu32 " of its %" PRIu32 " blocks",
                  drive->device->name, codec->name, (uint32_t)opened->lost_count,
                  opened->blocks_in_use);
    }
    return opened;
}

void block_table_close(struct block_table *table)
{
    free(table);
}

uint32_t block_table_blocks_in_use(const struct block_table *table)
{
    return table->blocks_in_use;
}

bool block_table_is_lost(const struct block_table *table, uint32_t block)
{
    return table->blocks[block].lost;
}

bool block_table_has_losses(const struct block_table *table)
{
    return table->lost_count > 0;
}

int block_table_restore(struct block_table *table, uint32_t block)
{
    struct table_block *state = &table->blocks[block];
    ASSERT(state->lost);
    state->changes++;
    int result = block_table_flush(table, block);
    if (result == 0) {
        state->lost = false;
        table->lost_count--;
    }
    return result;
}

// Marks the block as changed unless the drive has what was last written. Nobody may be writing it.
static bool find_damage(struct table_block *block)
{
    struct mirror_value value;
    int result = mirror_read(&block->mirror, BLOCK_BYTES, &value);
    slice_release(&value.body);
    bool is_damaged = result < 0 || !value.whole || value.generation != block->generation;
    block->changes += is_damaged;
    return is_damaged;
}

int block_table_scrub(struct block_table *table, uint64_t *repairs)
{
    int result = 0;
    mutex_lock(&table->growing);
    if (find_damage(&table->root)) {
        result = write_root(table, table->blocks_in_use);
        *repairs += result == 0;
    }
    mutex_unlock(&table->growing);

    for (uint32_t i = 0; i < table->blocks_in_use && result == 0; i++) {
        struct table_block *block = &table->blocks[i];
        if (block->lost) {
            continue;
        }
        while (block->writing) {
            waitlist_wait(&block->written);
        }
        block->writing = true;
        bool is_damaged = find_damage(block);
        block->writing = false;
        waitlist_wake_all(&block->written);
        result = block_table_flush(table, i);
        *repairs += is_damaged && result == 0;
    }
    return result;
}
