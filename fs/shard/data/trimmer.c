#include "fs/shard/data/trimmer.h"

#include "base/counters.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/walk.h"

// Removes some extents from `from` on, and records where to go on, if anywhere.
static void trim_some(struct operation *operation, struct inode *inode, uint64_t from)
{
    struct fs_handle file = operation_handle(operation, inode->attributes.inode);
    bool was_trimming = inode->trimming;
    uint64_t removed = 0;
    struct key key;

    inode->trimming = !extent_map_remove_tail(operation, file, &from, &removed);
    inode->attributes.used_bytes -= removed;

    key_of_shard(&key, KEYS_TRIM, file.filesystem, file.inode);
    if (inode->trimming) {
        uint8_t storage[16];
        struct wire_writer value = value_begin(storage, sizeof storage);
        wire_put_u64(&value, from);
        transaction_put(operation->transaction, &key, &value);
        shard_wake(operation->shard, CHORE_TRIM);
    } else if (was_trimming) {
        transaction_delete(operation->transaction, &key);
        waitlist_wake_all(&operation->shard->unblocked);
    }
}

void trimmer_cut(struct operation *operation, struct inode *inode, uint64_t size)
{
    trim_some(operation, inode, size);
}

int trimmer_check_growth(struct operation *operation, const struct inode *inode, uint64_t size)
{
    if (size > FS_FILE_SIZE_MAX) {
        return -EFBIG;
    }
    return inode->trimming ? operation_block(operation, operation_await_change, 0) : 0;
}

static int continue_trimming(struct operation *operation, void *argument)
{
    const struct key *key = argument;
    struct wire_reader value;
    struct inode inode;

    if (!operation_get(operation, key, &value)) {
        return 0;
    }
    uint64_t from = wire_get_u64(&value);
    if (!operation_check(operation, &value, "a trim")) {
        return -EIO;
    }
    // A lock need not stop this: no plan depends on what lies past a file's end.
    bool exists = inode_find(operation, operation->file.inode, &inode);
    if (!exists) {
        inode = (struct inode){.attributes.inode = operation->file.inode, .trimming = true};
    }
    trim_some(operation, &inode, from);
    if (exists) {
        inode_store(operation, &inode);
    }
    return 0;
}

// Files take turns, so that a huge one does not hold up one that is waiting to grow.
uint64_t trimmer_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    bool failed = false;
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_TRIM, 0, UINT64_MAX);
    while ((status = walk_next(&walk, &operation)) > 0) {
        operation.file.filesystem = (uint32_t)key_first_number(key_bytes(&walk.key));
        operation.file.inode = key_second_number(key_bytes(&walk.key));
        failed |= operation_run(&operation, continue_trimming, &walk.key) != 0;
        counter_add(COUNTER_BACKGROUND_TRIMS, 1);
        fiber_yield();
    }
    return failed || status != 0 ? shard->failure_timeout : NEVER;
}
