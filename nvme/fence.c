// A change counts itself in and then checks the epoch; a raise sets the epoch and then waits for
// the counts. With sequentially consistent atomics, one of the two sees the other.
//
// There are two counts, and newcomers use the one that `phase` names. A raise waits for each in
// turn while newcomers use the other, so a stream of writes at the new epoch cannot starve it.

#include "nvme/fence.h"

#include <stdatomic.h>

#include "base/core.h"
#include "base/memory.h"
#include "base/sync.h"
#include "nvme/block_table.h"

_Static_assert(FENCE_SHARD_LIMIT <= LAYOUT_FENCE_BLOCKS * LAYOUT_FENCES_PER_BLOCK,
               "too few blocks");

struct fence {
    _Atomic uint32_t epoch;
    _Atomic uint32_t phase;
    _Atomic uint32_t inside[2];
    bool draining; // the owner's: one raise at a time turns the phase
};

struct fences {
    struct core *owner;
    struct block_table *table;
    struct waitlist progress;
    // One page for each block of the table, made on first use, since most clusters need one.
    _Atomic(struct fence *) pages[LAYOUT_FENCE_BLOCKS];
};

static struct fence *page_of(struct fences *fences, uint32_t block)
{
    struct fence *page = atomic_load(&fences->pages[block]);
    if (page != NULL) {
        return page;
    }
    struct fence *fresh = memory_zeroed(LAYOUT_FENCES_PER_BLOCK, sizeof *fresh);
    if (atomic_compare_exchange_strong(&fences->pages[block], &page, fresh)) {
        return fresh;
    }
    free(fresh);
    return page;
}

static void encode_block(void *context, uint32_t block, struct wire_writer *writer)
{
    struct fence *page = page_of(context, block);
    for (size_t i = 0; i < LAYOUT_FENCES_PER_BLOCK; i++) {
        wire_put_u32(writer, atomic_load(&page[i].epoch));
    }
}

static bool decode_block(void *context, uint32_t block, struct wire_reader *reader)
{
    if (reader == NULL) {
        return false;
    }
    struct fence *page = page_of(context, block);
    for (size_t i = 0; i < LAYOUT_FENCES_PER_BLOCK; i++) {
        atomic_init(&page[i].epoch, wire_get_u32(reader));
    }
    return !reader->failed;
}

static const struct block_table_codec codec = {"fence table", encode_block, decode_block};

struct fences *fences_open(const struct drive *drive)
{
    struct fences *fences = MEMORY_NEW(struct fences);
    fences->owner = core_current();
    fences->table = block_table_open(drive, drive->label.layout.fence_table, &codec, fences);
    return fences;
}

void fences_close(struct fences *fences)
{
    block_table_close(fences->table);
    for (size_t block = 0; block < LAYOUT_FENCE_BLOCKS; block++) {
        free(atomic_load(&fences->pages[block]));
    }
    free(fences);
}

bool fences_have_losses(const struct fences *fences)
{
    return block_table_has_losses(fences->table);
}

static int find_fence(struct fences *fences, uint32_t shard, struct fence **fence)
{
    if (shard >= FENCE_SHARD_LIMIT) {
        return -EINVAL;
    }
    uint32_t block = shard / LAYOUT_FENCES_PER_BLOCK;
    if (block_table_is_lost(fences->table, block)) {
        return -EIO;
    }
    *fence = &page_of(fences, block)[shard % LAYOUT_FENCES_PER_BLOCK];
    return 0;
}

int fence_enter(struct fences *fences, uint32_t shard, uint32_t epoch, struct fence_pass *pass)
{
    int result = find_fence(fences, shard, &pass->fence);
    if (result < 0) {
        return result;
    }
    pass->phase = atomic_load(&pass->fence->phase);
    atomic_fetch_add(&pass->fence->inside[pass->phase], 1);
    if (epoch < atomic_load(&pass->fence->epoch)) {
        fence_leave(fences, *pass);
        return -ESTALE;
    }
    return 0;
}

static void announce_progress(void *argument)
{
    struct fences *fences = argument;
    waitlist_wake_all(&fences->progress);
}

void fence_leave(struct fences *fences, struct fence_pass pass)
{
    bool last = atomic_fetch_sub(&pass.fence->inside[pass.phase], 1) == 1;
    if (last && atomic_load(&pass.fence->phase) != pass.phase) {
        core_call(fences->owner, announce_progress, fences);
    }
}

static void drain(struct fences *fences, struct fence *fence)
{
    while (fence->draining) {
        waitlist_wait(&fences->progress);
    }
    fence->draining = true;
    for (size_t turn = 0; turn < ARRAY_LENGTH(fence->inside); turn++) {
        uint32_t old_phase = atomic_fetch_xor(&fence->phase, 1);
        while (atomic_load(&fence->inside[old_phase]) != 0) {
            waitlist_wait(&fences->progress);
        }
    }
    fence->draining = false;
    announce_progress(fences);
}

int fence_raise(struct fences *fences, uint32_t shard, uint32_t epoch)
{
    struct fence *fence;
    int result = find_fence(fences, shard, &fence);
    if (result < 0) {
        return result;
    }
    uint32_t old_epoch = atomic_load(&fence->epoch);
    if (epoch < old_epoch) {
        return -ESTALE;
    }

    uint32_t block = shard / LAYOUT_FENCES_PER_BLOCK;
    if (epoch > old_epoch) {
        atomic_store(&fence->epoch, epoch);
        block_table_touch(fences->table, block);
    }
    // A repeat also waits, since the first call may have failed or be under way.
    result = block_table_flush(fences->table, block);
    if (result == 0) {
        drain(fences, fence);
    }
    return result;
}

int fences_restore(struct fences *fences, const uint32_t *epochs, uint32_t shard_count)
{
    int result = 0;
    for (uint32_t block = 0; block < LAYOUT_FENCE_BLOCKS && result == 0; block++) {
        if (!block_table_is_lost(fences->table, block)) {
            continue;
        }
        struct fence *page = page_of(fences, block);
        for (uint32_t i = 0; i < LAYOUT_FENCES_PER_BLOCK; i++) {
            uint32_t shard = block * LAYOUT_FENCES_PER_BLOCK + i;
            atomic_store(&page[i].epoch, shard < shard_count ? epochs[shard] : 0);
        }
        result = block_table_restore(fences->table, block);
    }
    return result;
}

int fences_scrub(struct fences *fences, uint64_t *repairs)
{
    return block_table_scrub(fences->table, repairs);
}
