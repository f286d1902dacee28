// Joins the fences to the slots, and holds the policy on reserves.

#include "nvme/chunk_store.h"

#include "base/core.h"
#include "base/memory.h"
#include "nvme/exam.h"
#include "nvme/fence.h"
#include "nvme/slot_table.h"

#define RESERVE_SHARE 16
#define RESERVE_SLOTS_MIN 8
#define RESERVE_SLOTS_MAX 4096

_Static_assert(CHUNK_SHARD_LIMIT == FENCE_SHARD_LIMIT, "every shard needs a fence");

struct chunk_store {
    struct drive drive;
    struct core *owner;
    struct fences *fences;
    struct slot_table *slots;
    // A class is refused when no more than this many slots are free.
    uint32_t reserves[CHUNK_CLASS_COUNT];
};

// A call on its way to the owner. Each kind uses the fields that it needs.
struct request {
    struct chunk_store *store;
    struct chunk_address address;
    enum chunk_class class;
    uint32_t epoch;
    uint32_t classes;
    struct chunk_listing *into;
    size_t capacity;
    int result;
};

static void plan_reserves(struct chunk_store *store)
{
    uint32_t total = store->drive.label.layout.chunk_count;
    uint32_t reserve =
        min_u64(max_u64(total / RESERVE_SHARE, RESERVE_SLOTS_MIN), RESERVE_SLOTS_MAX);
    reserve = min_u64(reserve, total / 2);
    store->reserves[CHUNK_CLASS_DATA] = reserve;
    store->reserves[CHUNK_CLASS_MOVER] = reserve * 3 / 4;
    store->reserves[CHUNK_CLASS_TREE] = reserve / 4;
    store->reserves[CHUNK_CLASS_JOURNAL] = 0;
}

static struct chunk_store *load(const struct drive *drive)
{
    struct chunk_store *store = MEMORY_NEW(struct chunk_store);
    store->drive = *drive;
    store->owner = core_current();
    plan_reserves(store);
    store->fences = fences_open(&store->drive);
    store->slots = slot_table_open(&store->drive);
    return store;
}

// A loss is believed only if it shows again, after the drive has proved that it works.
int chunk_store_open(const struct drive *drive, struct chunk_store **store, struct error *error)
{
    struct chunk_store *opened = load(drive);
    if (chunk_store_usage(opened).damaged) {
        chunk_store_close(opened);
        if (exam_run(drive, error) < 0) {
            return error_prefix(error, -EIO, "cannot read the tables of %s", drive->device->name);
        }
        opened = load(drive);
    }
    *store = opened;
    return 0;
}

void chunk_store_close(struct chunk_store *store)
{
    slot_table_close(store->slots);
    fences_close(store->fences);
    free(store);
}

struct chunk_usage chunk_store_usage(const struct chunk_store *store)
{
    return (struct chunk_usage){
        .total = store->drive.label.layout.chunk_count,
        .free = slot_table_free_count(store->slots),
        .data_reserve = store->reserves[CHUNK_CLASS_DATA],
        .damaged = slot_table_has_losses(store->slots) || fences_have_losses(store->fences),
    };
}

// ---- On any core

// Pins the chunk, and finds the range on the drive.
static int pin_range(struct chunk_store *store, struct chunk_address address, uint32_t first_block,
                     size_t size, uint64_t *offset)
{
    const struct layout *layout = &store->drive.label.layout;
    uint64_t start = (uint64_t)first_block * BLOCK_BYTES;
    if (size % BLOCK_BYTES != 0 || start > layout->chunk_bytes ||
        size > layout->chunk_bytes - start) {
        return -EINVAL;
    }
    *offset = layout_slot_offset(layout, address.slot) + start;
    return slot_table_pin(store->slots, address);
}

int chunk_store_read(struct chunk_store *store, struct chunk_address address, uint32_t first_block,
                     struct slice into)
{
    uint64_t offset;
    int result = pin_range(store, address, first_block, into.size, &offset);
    if (result == 0) {
        result = into.size > 0 ? block_read(store->drive.device, offset, into) : 0;
        slot_table_unpin(store->slots, address.slot);
    }
    return result;
}

int chunk_store_write(struct chunk_store *store, struct chunk_address address, uint32_t epoch,
                      uint32_t first_block, const struct payload *payload)
{
    struct fence_pass pass;
    int result = fence_enter(store->fences, address.name.shard, epoch, &pass);
    if (result < 0) {
        return result;
    }
    uint64_t offset;
    result = pin_range(store, address, first_block, payload->size, &offset);
    if (result == 0) {
        result = payload->size > 0 ? block_write(store->drive.device, offset, payload) : 0;
        slot_table_unpin(store->slots, address.slot);
    }
    fence_leave(store->fences, pass);
    return result;
}

// ---- On the owner

static void run_create(void *argument)
{
    struct request *request = argument;
    struct chunk_store *store = request->store;
    struct chunk_address *address = &request->address;

    struct fence_pass pass;
    request->result = fence_enter(store->fences, address->name.shard, request->epoch, &pass);
    if (request->result < 0) {
        return;
    }
    if (slot_table_free_count(store->slots) > store->reserves[request->class]) {
        request->result =
            slot_table_assign(store->slots, address->name, request->class, &address->slot);
    } else {
        // Slots that are lost will be free again, so their lack must not pass for a full cluster.
        request->result = slot_table_has_losses(store->slots) ? -EIO : -ENOSPC;
    }
    fence_leave(store->fences, pass);
}

int chunk_store_create(struct chunk_store *store, struct chunk_name name, enum chunk_class class,
                       uint32_t epoch, uint32_t *slot)
{
    if (name.segment == 0 || (unsigned)class >= CHUNK_CLASS_COUNT) {
        return -EINVAL;
    }
    struct request request = {.store = store, .address.name = name, .class = class, .epoch = epoch};
    core_call(store->owner, run_create, &request);
    if (request.result == 0) {
        *slot = request.address.slot;
    }
    return request.result;
}

static void run_free(void *argument)
{
    struct request *request = argument;
    struct chunk_store *store = request->store;

    struct fence_pass pass;
    request->result =
        fence_enter(store->fences, request->address.name.shard, request->epoch, &pass);
    if (request->result < 0) {
        return;
    }
    int removed = slot_table_remove(store->slots, request->address);
    // A fence need not wait for the chunk's readers.
    fence_leave(store->fences, pass);
    if (removed > 0) {
        slot_table_recycle(store->slots, request->address.slot);
    }
    request->result = removed < 0 ? removed : 0;
}

int chunk_store_free(struct chunk_store *store, struct chunk_address address, uint32_t epoch)
{
    struct request request = {.store = store, .address = address, .epoch = epoch};
    core_call(store->owner, run_free, &request);
    return request.result;
}

static void run_fence(void *argument)
{
    struct request *request = argument;
    request->result =
        fence_raise(request->store->fences, request->address.name.shard, request->epoch);
}

int chunk_store_fence(struct chunk_store *store, uint32_t shard, uint32_t epoch)
{
    struct request request = {.store = store, .address.name.shard = shard, .epoch = epoch};
    core_call(store->owner, run_fence, &request);
    return request.result;
}

static void run_list(void *argument)
{
    struct request *request = argument;
    request->result =
        slot_table_list(request->store->slots, request->address.name.shard, request->classes,
                        &request->address.slot, request->into, request->capacity);
}

int chunk_store_list(struct chunk_store *store, uint32_t shard, uint32_t classes, uint32_t *cursor,
                     struct chunk_listing *into, size_t capacity)
{
    // An empty answer would pass for the end.
    if (capacity == 0) {
        return -EINVAL;
    }
    struct request request = {
        .store = store,
        .address = {.name.shard = shard, .slot = *cursor},
        .classes = classes,
        .into = into,
        .capacity = capacity,
    };
    core_call(store->owner, run_list, &request);
    *cursor = request.address.slot;
    return request.result;
}

int chunk_store_scrub(struct chunk_store *store, uint64_t *repairs)
{
    ASSERT(core_current() == store->owner);
    int result = fences_scrub(store->fences, repairs);
    return result < 0 ? result : slot_table_scrub(store->slots, repairs);
}

int chunk_store_restore_fences(struct chunk_store *store, const uint32_t *epochs,
                               uint32_t shard_count)
{
    ASSERT(core_current() == store->owner);
    return fences_restore(store->fences, epochs, shard_count);
}

bool chunk_store_has_lost_chunks(const struct chunk_store *store)
{
    return slot_table_has_losses(store->slots);
}

int chunk_store_forget_lost_chunks(struct chunk_store *store)
{
    ASSERT(core_current() == store->owner);
    return slot_table_forget_losses(store->slots);
}
