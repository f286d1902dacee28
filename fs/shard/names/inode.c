#include "fs/shard/names/inode.h"

#include "base/clock.h"
#include "base/random.h"
#include "fs/shard/data/trimmer.h"
#include "fs/shard/names/births.h"
#include "fs/shard/names/directory.h"

// Anyone may create in a new file system, as in /tmp. Exports squash root, so with any other mode
// nobody could.
#define ROOT_MODE 01777

#define DIRECTORY_SIZE 4096

// A change time never repeats or goes back, unless the clock is more than this far behind it.
#define CLOCK_SKEW_SECONDS 60

static struct fs_time wall_time(void)
{
    uint64_t now = clock_wall();
    return (struct fs_time){(int64_t)(now / SECOND), (uint32_t)(now % SECOND)};
}

struct inode inode_new(uint64_t number, enum fs_type type)
{
    struct fs_time now = wall_time();
    struct inode inode = {
        .attributes = {.inode = number, .type = type, .links = 1, .change = 1},
    };

    inode.attributes.accessed = now;
    inode.attributes.modified = now;
    inode.attributes.changed = now;
    inode.attributes.born = now;
    if (type == FS_TYPE_DIRECTORY) {
        inode.attributes.links = 2;
        inode.attributes.size = DIRECTORY_SIZE;
        inode.hash_seed = random_next(random_of_core());
        inode.case_folding = DIRECTORY_CASE_FOLDING;
    }
    return inode;
}

void inode_encode(struct wire_writer *writer, const struct inode *inode)
{
    codec_put_attributes(writer, &inode->attributes);
    wire_put_u64(writer, inode->locked_by);
    wire_put_u64(writer, inode->quota_domain);
    wire_put_u8(writer, inode->trimming);
    if (inode->attributes.type == FS_TYPE_DIRECTORY) {
        wire_put_u64(writer, inode->entry_count);
        wire_put_u64(writer, inode->hash_seed);
        wire_put_u8(writer, inode->case_folding);
    }
}

bool inode_find(struct operation *operation, uint64_t number, struct inode *inode)
{
    struct wire_reader value;
    struct key key;

    key_of_file(&key, operation_handle(operation, number), FILE_INODE, 0);
    if (!operation_get(operation, &key, &value)) {
        return false;
    }
    codec_get_attributes(&value, &inode->attributes);
    inode->locked_by = wire_get_u64(&value);
    inode->quota_domain = wire_get_u64(&value);
    inode->trimming = wire_get_u8(&value) != 0;

    bool is_directory = inode->attributes.type == FS_TYPE_DIRECTORY;
    inode->entry_count = is_directory ? wire_get_u64(&value) : 0;
    inode->hash_seed = is_directory ? wire_get_u64(&value) : 0;
    inode->case_folding = is_directory ? wire_get_u8(&value) : 0;
    return operation_check(operation, &value, "an inode");
}

void inode_store(struct operation *operation, const struct inode *inode)
{
    uint8_t storage[INODE_ENCODED_BYTES];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    leases_check_change(operation, inode->attributes.inode);
    key_of_file(&key, operation_handle(operation, inode->attributes.inode), FILE_INODE, 0);
    inode_encode(&value, inode);
    transaction_put(operation->transaction, &key, &value);
}

// A file system's first inodes come into being when they are first used.
static int make_fixed_inode(struct operation *operation, uint64_t number, struct inode *inode)
{
    const struct cluster_map *map = cluster_view_map(operation->shard->view);

    if (map_filesystem(map, operation->file.filesystem) == NULL) {
        return -ESTALE;
    }
    *inode = inode_new(number, FS_TYPE_DIRECTORY);
    inode->attributes.mode = number == FS_ROOT_INODE ? ROOT_MODE : 0;
    inode->attributes.parent = number;
    inode->quota_domain = FS_ROOT_INODE;
    inode_store(operation, inode);
    return 0;
}

int inode_load(struct operation *operation, uint64_t number, struct inode *inode)
{
    if (inode_shard(number) != operation->shard->id) {
        return -ESTALE;
    }
    if (!inode_find(operation, number, inode)) {
        if (number == FS_ROOT_INODE || number == MOVES_INODE) {
            return make_fixed_inode(operation, number, inode);
        }
        return births_is_pending(operation, number) ? -EAGAIN : -ESTALE;
    }
    if (inode->locked_by != 0 && inode->locked_by != operation->plan) {
        // Whoever holds locks must not wait for others.
        return operation->plan != 0 ? SHARD_CONFLICT
                                    : operation_block(operation, operation_await_change, number);
    }
    return 0;
}

int inode_load_directory(struct operation *operation, uint64_t number, struct inode *inode)
{
    int status = inode_load(operation, number, inode);
    return status == 0 && inode->attributes.type != FS_TYPE_DIRECTORY ? -ENOTDIR : status;
}

void inode_destroy(struct operation *operation, struct inode *inode)
{
    struct fs_handle file = operation_handle(operation, inode->attributes.inode);
    struct key key;

    leases_check_change(operation, file.inode);
    if (inode->attributes.type == FS_TYPE_SYMLINK) {
        key_of_file(&key, file, FILE_SYMLINK, 0);
        transaction_delete(operation->transaction, &key);
    } else if (inode->attributes.used_bytes > 0) {
        trimmer_cut(operation, inode, 0);
    }
    key_of_file(&key, file, FILE_INODE, 0);
    transaction_delete(operation->transaction, &key);
}

void inode_touch(struct inode *inode)
{
    struct fs_time *changed = &inode->attributes.changed;
    struct fs_time now = wall_time();
    bool is_later = now.seconds > changed->seconds ||
                    (now.seconds == changed->seconds && now.nanoseconds > changed->nanoseconds);

    if (is_later || now.seconds + CLOCK_SKEW_SECONDS < changed->seconds) {
        *changed = now;
    } else if (++changed->nanoseconds == SECOND) {
        *changed = (struct fs_time){changed->seconds + 1, 0};
    }
    inode->attributes.change++;
}

void inode_touch_contents(struct inode *inode)
{
    inode_touch(inode);
    inode->attributes.modified = inode->attributes.changed;
}
