// A slot's life, as two flags: RECORDED is what the next write of its block will say, and LIVE is
// whether it can be pinned.
//
//   free  ->  RECORDED  ->  RECORDED | LIVE  ->  LIVE  ->  neither, but pinned  ->  free
//             (assigning)   (in use)            (removing) (draining)
//
// A name is set only in a free slot, which has no pins, and other cores read it only under a pin.

#include "nvme/slot_table.h"

#include <stdatomic.h>

#include "base/core.h"
#include "base/memory.h"
#include "base/sync.h"
#include "nvme/block_table.h"

#define SLOT_LIVE ((uint32_t)1 << 31)
#define SLOT_RECORDED ((uint32_t)1 << 30)
#define SLOT_PINS (SLOT_RECORDED - 1)

#define ENTRY_BYTES 16
#define SLOTS_LISTED_PER_TURN 65536

_Static_assert(BLOCK_TABLE_BODY_BYTES / ENTRY_BYTES == LAYOUT_SLOTS_PER_BLOCK, "entries must fit");
_Static_assert(CHUNK_SHARD_LIMIT - 1 <= UINT16_MAX, "a slot has 16 bits for its shard");

struct slot {
    uint64_t segment;
    _Atomic uint32_t state;
    uint16_t shard;
    uint16_t copy;
    uint8_t piece;
    uint8_t class;
};

struct slot_table {
    struct core *owner;
    struct block_table *blocks;
    struct slot *slots;
    uint32_t slot_count;

    // The free slots are those on the stack, and all from `first_unused` on.
    uint32_t *stack;
    uint32_t stack_size;
    uint32_t first_unused;
    _Atomic uint32_t free_count;

    struct waitlist progress; // a removal has ended, or a slot has drained
};

static uint32_t block_of(uint32_t slot)
{
    return slot / LAYOUT_SLOTS_PER_BLOCK;
}

static uint32_t end_of_block(const struct slot_table *table, uint32_t block)
{
    return min_u64((uint64_t)(block + 1) * LAYOUT_SLOTS_PER_BLOCK, table->slot_count);
}

static bool slot_has(const struct slot *slot, uint32_t flag)
{
    return (atomic_load(&slot->state) & flag) != 0;
}

static bool slot_is_named(const struct slot *slot, struct chunk_name name)
{
    return slot->segment == name.segment && slot->shard == name.shard &&
           slot->piece == name.piece && slot->copy == name.copy;
}

static void encode_block(void *context, uint32_t block, struct wire_writer *writer)
{
    struct slot_table *table = context;
    for (uint32_t i = block * LAYOUT_SLOTS_PER_BLOCK; i < end_of_block(table, block); i++) {
        const struct slot *slot = &table->slots[i];
        if (!slot_has(slot, SLOT_RECORDED)) {
            wire_put_zeros(writer, ENTRY_BYTES);
            continue;
        }
        wire_put_u64(writer, slot->segment);
        wire_put_u32(writer, slot->shard);
        wire_put_u8(writer, slot->piece);
        wire_put_u8(writer, slot->class);
        wire_put_u16(writer, slot->copy);
    }
}

static bool decode_block(void *context, uint32_t block, struct wire_reader *reader)
{
    struct slot_table *table = context;
    uint32_t first = block * LAYOUT_SLOTS_PER_BLOCK;
    uint32_t end = end_of_block(table, block);
    if (reader == NULL) {
        return first >= end; // a block with no slots has nothing to lose
    }
    bool sensible = true;
    for (uint32_t i = first; i < end; i++) {
        struct slot *slot = &table->slots[i];
        slot->segment = wire_get_u64(reader);
        uint32_t shard = wire_get_u32(reader);
        slot->shard = shard;
        slot->piece = wire_get_u8(reader);
        slot->class = wire_get_u8(reader);
        slot->copy = wire_get_u16(reader);
        sensible = sensible && shard < CHUNK_SHARD_LIMIT && slot->class < CHUNK_CLASS_COUNT;
    }
    if (!sensible || reader->failed) {
        return false;
    }
    for (uint32_t i = first; i < end; i++) {
        struct slot *slot = &table->slots[i];
        atomic_init(&slot->state, slot->segment != 0 ? SLOT_RECORDED | SLOT_LIVE : 0);
    }
    return true;
}

static const struct block_table_codec codec = {"slot table", encode_block, decode_block};

static void push_free(struct slot_table *table, uint32_t slot)
{
    table->stack[table->stack_size++] = slot;
    atomic_fetch_add(&table->free_count, 1);
}

static uint32_t pop_free(struct slot_table *table)
{
    uint32_t were_free = atomic_fetch_sub(&table->free_count, 1);
    ASSERT(were_free > 0);
    return table->stack_size > 0 ? table->stack[--table->stack_size] : table->first_unused++;
}

// A lost block's slots may hold chunks, so they are never given out.
static void collect_free_slots(struct slot_table *table)
{
    uint64_t blocks = block_table_blocks_in_use(table->blocks);
    table->first_unused = min_u64(blocks * LAYOUT_SLOTS_PER_BLOCK, table->slot_count);
    atomic_store(&table->free_count, table->slot_count - table->first_unused);
    for (uint32_t i = table->first_unused; i-- > 0;) {
        if (!slot_has(&table->slots[i], SLOT_LIVE) &&
            !block_table_is_lost(table->blocks, block_of(i))) {
            push_free(table, i);
        }
    }
}

struct slot_table *slot_table_open(const struct drive *drive)
{
    struct slot_table *table = MEMORY_NEW(struct slot_table);
    table->owner = core_current();
    table->slot_count = drive->label.layout.chunk_count;
    table->slots = memory_zeroed(table->slot_count, sizeof table->slots[0]);
    table->stack = memory_allocate(table->slot_count * sizeof table->stack[0]);
    table->blocks = block_table_open(drive, drive->label.layout.slot_table, &codec, table);
    collect_free_slots(table);
    return table;
}

void slot_table_close(struct slot_table *table)
{
    block_table_close(table->blocks);
    free(table->stack);
    free(table->slots);
    free(table);
}

bool slot_table_has_losses(const struct slot_table *table)
{
    return block_table_has_losses(table->blocks);
}

uint32_t slot_table_free_count(const struct slot_table *table)
{
    return atomic_load(&table->free_count);
}

int slot_table_pin(struct slot_table *table, struct chunk_address address)
{
    if (address.slot >= table->slot_count) {
        return -ENOENT;
    }
    struct slot *slot = &table->slots[address.slot];
    uint32_t state = atomic_load(&slot->state);
    do {
        if ((state & SLOT_LIVE) == 0) {
            return block_table_is_lost(table->blocks, block_of(address.slot)) ? -EIO : -ENOENT;
        }
    } while (!atomic_compare_exchange_weak(&slot->state, &state, state + 1));

    if (!slot_is_named(slot, address.name)) {
        slot_table_unpin(table, address.slot);
        return -ENOENT;
    }
    return 0;
}

static void announce_progress(void *argument)
{
    struct slot_table *table = argument;
    waitlist_wake_all(&table->progress);
}

void slot_table_unpin(struct slot_table *table, uint32_t slot)
{
    // With no flag left, this was the last pin of a slot that is draining.
    if (atomic_fetch_sub(&table->slots[slot].state, 1) == 1) {
        core_call(table->owner, announce_progress, table);
    }
}

// Turns RECORDED over durably. On a failure it turns it back, for the block's next write to store.
static int toggle_recorded(struct slot_table *table, uint32_t slot)
{
    atomic_fetch_xor(&table->slots[slot].state, SLOT_RECORDED);
    block_table_touch(table->blocks, block_of(slot));
    int result = block_table_flush(table->blocks, block_of(slot));
    if (result < 0) {
        atomic_fetch_xor(&table->slots[slot].state, SLOT_RECORDED);
        block_table_touch(table->blocks, block_of(slot));
    }
    return result;
}

int slot_table_assign(struct slot_table *table, struct chunk_name name, enum chunk_class class,
                      uint32_t *slot)
{
    uint32_t index = pop_free(table);
    struct slot *taken = &table->slots[index];
    taken->segment = name.segment;
    taken->shard = name.shard;
    taken->piece = name.piece;
    taken->copy = name.copy;
    taken->class = class;

    int result = toggle_recorded(table, index);
    if (result < 0) {
        push_free(table, index);
        return result;
    }
    atomic_fetch_or(&taken->state, SLOT_LIVE);
    *slot = index;
    return 0;
}

static bool holds(const struct slot *slot, struct chunk_name name)
{
    return slot_has(slot, SLOT_LIVE) && slot_is_named(slot, name);
}

int slot_table_remove(struct slot_table *table, struct chunk_address address)
{
    if (address.slot >= table->slot_count) {
        return 0;
    }
    if (block_table_is_lost(table->blocks, block_of(address.slot))) {
        return -EIO;
    }
    struct slot *slot = &table->slots[address.slot];
    while (holds(slot, address.name) && !slot_has(slot, SLOT_RECORDED)) {
        waitlist_wait(&table->progress); // for another removal of the same chunk
    }
    if (!holds(slot, address.name)) {
        // A copy on the drive may still have it, if a write or a repair has failed.
        return block_table_flush(table->blocks, block_of(address.slot));
    }

    int result = toggle_recorded(table, address.slot);
    if (result == 0) {
        atomic_fetch_and(&slot->state, ~SLOT_LIVE);
    }
    announce_progress(table);
    return result < 0 ? result : 1;
}

void slot_table_recycle(struct slot_table *table, uint32_t slot)
{
    while (slot_has(&table->slots[slot], SLOT_PINS)) {
        waitlist_wait(&table->progress);
    }
    push_free(table, slot);
}

int slot_table_list(struct slot_table *table, uint32_t shard, uint32_t classes, uint32_t *cursor,
                    struct chunk_listing *into, size_t capacity)
{
    if (slot_table_has_losses(table)) {
        return -EIO;
    }
    size_t count = 0;
    while (*cursor < table->first_unused && count < capacity) {
        const struct slot *slot = &table->slots[*cursor];
        if (slot_has(slot, SLOT_LIVE) && slot->shard == shard && (classes >> slot->class & 1)) {
            struct chunk_name name = {
                .segment = slot->segment, .shard = shard, .piece = slot->piece, .copy = slot->copy};
            into[count++] = (struct chunk_listing){{name, *cursor}, slot->class};
        }
        *cursor += 1;
        if (*cursor % SLOTS_LISTED_PER_TURN == 0) {
            fiber_yield();
        }
    }
    return (int)count;
}

int slot_table_forget_losses(struct slot_table *table)
{
    for (uint32_t block = 0; block < block_table_blocks_in_use(table->blocks); block++) {
        if (!block_table_is_lost(table->blocks, block)) {
            continue;
        }
        int result = block_table_restore(table->blocks, block);
        if (result < 0) {
            return result;
        }
        for (uint32_t i = end_of_block(table, block); i-- > block * LAYOUT_SLOTS_PER_BLOCK;) {
            push_free(table, i);
        }
    }
    return 0;
}

int slot_table_scrub(struct slot_table *table, uint64_t *repairs)
{
    return block_table_scrub(table->blocks, repairs);
}
