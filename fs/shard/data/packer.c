#include "fs/shard/data/packer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/mover.h"

// Up to this size, data takes less space in the tree than in a block of its own.
#define STAYS_INLINE_BYTES (BLOCK_BYTES / 2)

#define BATCHES_WAITING_MAX 8
#define WAIT_MAX (5 * SECOND)

struct pack_hint {
    struct fs_handle file;
    uint64_t offset;
    uint64_t end;
};

// Sorted hints, and how far a batch has got through them.
struct packing {
    struct pack_hint *hints;
    size_t count;
    size_t next;
    uint64_t next_offset;
    struct move_batch batch;
};

void packer_destroy(struct packer *packer)
{
    free(packer->hints);
}

// Packing before a checkpoint keeps the data out of the tree's runs.
static uint64_t batch_bytes(const struct shard *shard)
{
    return min_u64(FS_IO_MAX, max_u64(shard->store.options.memtable_bytes / 2, 64 * KIB));
}

static void add_hint(struct packer *packer, struct pack_hint hint)
{
    if (packer->hint_count == 0) {
        packer->oldest_hint_at = clock_now();
    }
    packer->hints = memory_grow(packer->hints, packer->hint_count, sizeof hint);
    packer->hints[packer->hint_count++] = hint;
    packer->waiting_bytes += hint.end - hint.offset;
}

void packer_note(struct shard *shard, struct fs_handle file, uint64_t offset, size_t length)
{
    struct packer *packer = &shard->packer;

    if (length > STAYS_INLINE_BYTES) {
        add_hint(packer, (struct pack_hint){file, offset, offset + length});
        if (packer->hint_count == 1 || packer->waiting_bytes >= batch_bytes(shard)) {
            shard_wake(shard, CHORE_PACK);
        }
    }
}

void packer_note_replayed(void *context, const struct record *record)
{
    struct fs_handle file;
    struct extent extent;

    if (extent_map_parse(record, &file, &extent) && extent.segment == 0) {
        packer_note(context, file, extent.offset, extent.length);
    }
}

int packer_check_room(struct operation *operation)
{
    const struct packer *packer = &operation->shard->packer;

    if (packer->waiting_bytes < BATCHES_WAITING_MAX * batch_bytes(operation->shard)) {
        return 0;
    }
    return packer->trouble == -ENOSPC ? -ENOSPC
                                      : operation_block(operation, operation_await_change, 0);
}

static int compare_files(struct fs_handle a, struct fs_handle b)
{
    if (a.filesystem != b.filesystem) {
        return a.filesystem < b.filesystem ? -1 : 1;
    }
    return (a.inode > b.inode) - (a.inode < b.inode);
}

static int compare_hints(const void *left, const void *right)
{
    const struct pack_hint *a = left;
    const struct pack_hint *b = right;
    int order = compare_files(a->file, b->file);

    return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

// Sorts the hints, and joins those that touch, so that neighbours become one extent.
static void tidy(struct packing *packing)
{
    struct pack_hint *hints = packing->hints;
    size_t kept = 0;

    qsort(hints, packing->count, sizeof *hints, compare_hints);
    for (size_t i = 1; i < packing->count; i++) {
        if (compare_files(hints[i].file, hints[kept].file) == 0 &&
            hints[i].offset <= hints[kept].end) {
            hints[kept].end = max_u64(hints[kept].end, hints[i].end);
        } else {
            hints[++kept] = hints[i];
        }
    }
    packing->count = kept + 1;
}

static int fill_batch(struct operation *operation, void *argument)
{
    struct packing *packing = argument;

    move_batch_clear(&packing->batch);
    for (packing->next = 0; packing->next < packing->count; packing->next++) {
        const struct pack_hint *hint = &packing->hints[packing->next];
        struct extent_scan scan;
        struct extent whole;

        extent_scan_begin(&scan, operation, hint->file, hint->offset, hint->end);
        while (extent_scan_next(&scan, &whole)) {
            struct extent extent = extent_cut(&whole, hint->offset, hint->end);
            if (extent.segment != 0) {
                continue;
            }
            uint8_t *room =
                move_batch_add(&packing->batch, hint->file, extent.offset, extent.length);
            if (room == NULL) {
                packing->next_offset = extent.offset;
                return 0;
            }
            memcpy(room, extent.contents, extent.length);
        }
    }
    return 0;
}

// Packs one batch, and drops the hints that it has dealt with.
static int pack_batch(struct shard *shard, struct packing *packing)
{
    struct operation operation = operation_in_background(shard);

    int status = operation_run(&operation, fill_batch, packing);
    if (status == 0) {
        status = move_batch_run(&packing->batch, shard);
    }
    move_batch_clear(&packing->batch);

    // Damage or extreme fragmentation will not pass. That data stays inline.
    if (status == -EIO || status == SHARD_TOO_FRAGMENTED) {
        packing->count = 0;
        return 0;
    }
    if (status == 0) {
        packing->hints += packing->next;
        packing->count -= packing->next;
        if (packing->count > 0) {
            packing->hints[0].offset = packing->next_offset;
        }
    }
    return status;
}

static void pack(struct shard *shard)
{
    struct packer *packer = &shard->packer;
    struct pack_hint *taken = packer->hints;
    uint64_t taken_bytes = packer->waiting_bytes;
    struct packing packing = {.hints = taken, .count = packer->hint_count};

    packer->hints = NULL;
    packer->hint_count = 0;
    tidy(&packing);

    // A remainder waits for the next full batch.
    do {
        packer->trouble = pack_batch(shard, &packing);
    } while (packer->trouble == 0 && packing.count >= MOVE_ADDITIONS_MAX);

    packer->waiting_bytes -= taken_bytes;
    for (size_t i = 0; i < packing.count; i++) {
        add_hint(packer, packing.hints[i]);
    }
    free(taken);
    waitlist_wake_all(&shard->unblocked);
}

uint64_t packer_chore(struct shard *shard)
{
    struct packer *packer = &shard->packer;

    if (packer->hint_count == 0) {
        return NEVER;
    }
    uint64_t waited = clock_now() - packer->oldest_hint_at;
    if (packer->waiting_bytes < batch_bytes(shard) && waited < WAIT_MAX) {
        return WAIT_MAX - waited;
    }
    pack(shard);
    if (packer->trouble != 0) {
        store_pause(&shard->store, shard->failure_timeout / 10);
    }
    return 0;
}
