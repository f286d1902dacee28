// The chunks of one drive: equal slots, each free or holding one named chunk.
//
// A chunk's name is never reused and its blocks are written once, so a stale address gives the
// right bytes or -ENOENT. Blocks that were never written hold anything. Callers keep checksums.
//
// Any core may call anything. Reads and writes run where they are called; the rest moves to the
// store's owning core. All changes are durable when they return. Those that carry an epoch fail
// with -ESTALE if the shard has been fenced at a higher one. -EIO also stands for damage to
// the part of the drive's tables that the call needs. A change that fails may yet show after a
// restart.
#pragma once

#include "nvme/drive.h"

// Who needs the space. Each class may dig deeper into the drive's reserve than the one before.
enum chunk_class {
    CHUNK_CLASS_DATA,
    CHUNK_CLASS_MOVER,
    CHUNK_CLASS_TREE,
    CHUNK_CLASS_JOURNAL,
    CHUNK_CLASS_COUNT,
};

struct chunk_name {
    uint64_t segment; // unique within the shard, and never 0
    uint32_t shard;
    uint8_t piece; // its place in the segment
    uint16_t copy; // 0 at first, and different each time that the piece is made again
};

// The slot saves an index: it is checked against the name.
struct chunk_address {
    struct chunk_name name;
    uint32_t slot;
};

struct chunk_listing {
    struct chunk_address address;
    enum chunk_class class;
};

struct chunk_usage {
    uint32_t total;
    uint32_t free;
    uint32_t data_reserve; // CHUNK_CLASS_DATA is refused when no more than this many are free
    bool damaged;          // part of a table is lost, and has not been restored
};

#define CHUNK_SHARD_LIMIT 65536

struct chunk_store;

// Reads the drive's tables, and repairs their damaged copies. The current core becomes the owner.
// The store keeps its own copy of `drive`, but the device must outlive it. What has no valid copy
// shows as `damaged` in the usage. Fails with -EIO if that is so and the drive fails an exam, since
// the copies may yet be readable.
int chunk_store_open(const struct drive *drive, struct chunk_store **store, struct error *error);

// No call may be in progress. It writes nothing, so a crash is as good.
void chunk_store_close(struct chunk_store *store);

// Takes a free slot, the most recently freed first, or fails with -ENOSPC. Names are not indexed:
// a second create of one name takes a second slot.
int chunk_store_create(struct chunk_store *store, struct chunk_name name, enum chunk_class class,
                       uint32_t epoch, uint32_t *slot);

// A write never creates a chunk. A range that leaves the chunk gives -EINVAL.
int chunk_store_write(struct chunk_store *store, struct chunk_address address, uint32_t epoch,
                      uint32_t first_block, const struct payload *payload);
int chunk_store_read(struct chunk_store *store, struct chunk_address address, uint32_t first_block,
                     struct slice into);

// The slot is reused only once the free is durable and the chunk's I/O has drained. Freeing what is
// not there succeeds.
int chunk_store_free(struct chunk_store *store, struct chunk_address address, uint32_t epoch);

// Raises the shard's epoch, and waits until no change from a lower one is in flight.
int chunk_store_fence(struct chunk_store *store, uint32_t shard, uint32_t epoch);

// Lists a shard's chunks whose class has its bit in `classes`, in slot order from `*cursor`, which
// starts at 0. Returns their number, and 0 at the end. Fails with -EIO if damage to the drive's
// table may hide one, since a listing is taken as proof of absence.
int chunk_store_list(struct chunk_store *store, uint32_t shard, uint32_t classes, uint32_t *cursor,
                     struct chunk_listing *into, size_t capacity);

// Never blocks.
struct chunk_usage chunk_store_usage(const struct chunk_store *store);

// ---- Upkeep. Call these on the owner, one at a time.

// Checks the tables on the drive against memory, and rewrites what differs. Adds the number of
// blocks rewritten to `repairs`.
int chunk_store_scrub(struct chunk_store *store, uint64_t *repairs);

// Gives each fence that is lost its shard's epoch. None may be lower than an epoch that existed
// when the store was opened.
int chunk_store_restore_fences(struct chunk_store *store, const uint32_t *epochs,
                               uint32_t shard_count);

bool chunk_store_has_lost_chunks(const struct chunk_store *store);

// Frees the slots whose entries are lost, so that listings work again. Call it only once no listing
// can be misled by leaving out a chunk that was there when the store was opened.
int chunk_store_forget_lost_chunks(struct chunk_store *store);
