#include "fs/shard/names/directory.h"

#include <utf8proc.h>

// A cookie is 47 bits from the folded name, and 16 that tell apart the names that share those.
#define COOKIE_VARIANT_BITS 16
#define COOKIE_VARIANTS ((uint64_t)1 << COOKIE_VARIANT_BITS)
#define COOKIE_LIMIT ((uint64_t)1 << 63)
#define COOKIE_PROBES_MAX 1024

#define UTF8_BYTES_MAX 4

// How many deleted entries one transaction of a listing may pass.
#define LIST_BUDGET 4096

int directory_get_name(struct wire_reader *reader, char name[FS_NAME_MAX + 1])
{
    wire_get_string(reader, name, FS_NAME_MAX + 1);
    if (reader->failed) {
        return -ENAMETOOLONG;
    }
    return name[0] == '\0' || strchr(name, '/') != NULL ? -EINVAL : 0;
}

bool directory_is_dot(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static struct fs_handle handle_of(const struct operation *operation, const struct inode *directory)
{
    return operation_handle(operation, directory->attributes.inode);
}

struct entry directory_find(struct operation *operation, const struct inode *directory,
                            const char *name)
{
    struct entry entry = {0};
    struct wire_reader value;
    struct key key;

    key_of_entry(&key, handle_of(operation, directory), name);
    if (operation_get(operation, &key, &value)) {
        entry.inode = wire_get_u64(&value);
        entry.type = codec_get_type(&value);
        entry.cookie = wire_get_u64(&value);
        operation_check(operation, &value, "a directory entry");
    }
    return entry;
}

static size_t fold_name(const char *name, uint8_t *folded)
{
    const uint8_t *next = (const uint8_t *)name;
    const uint8_t *end = next + strlen(name);
    size_t size = 0;

    while (next < end) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length = utf8proc_iterate(next, end - next, &character);
        if (length > 0) {
            size += (size_t)utf8proc_encode_char(utf8proc_toupper(character), folded + size);
            next += length;
        } else {
            folded[size++] = *next++;
        }
    }
    return size;
}

static uint64_t first_cookie(const struct inode *directory, const char *name)
{
    uint8_t seed[HASH_KEY_BYTES] = {0};
    struct wire_writer writer = wire_writer(seed, sizeof seed);
    uint8_t folded[FS_NAME_MAX * UTF8_BYTES_MAX];

    wire_put_u64(&writer, directory->hash_seed);
    uint64_t family =
        hash_keyed(seed, folded, fold_name(name, folded)) >> (COOKIE_VARIANT_BITS + 1);
    uint64_t variant = hash_crc32c(0, name, strlen(name)) % COOKIE_VARIANTS;

    // Family 0 would reach into the cookies that are left to the protocols.
    return max_u64(family, 1) << COOKIE_VARIANT_BITS | variant;
}

// Returns a free cookie, with its key, or 0.
static uint64_t find_free_cookie(struct operation *operation, const struct inode *directory,
                                 const char *name, struct key *key)
{
    uint64_t first = first_cookie(directory, name);
    struct wire_reader value;

    for (uint64_t probe = 0; probe < COOKIE_PROBES_MAX; probe++) {
        uint64_t cookie = first - first % COOKIE_VARIANTS + (first + probe) % COOKIE_VARIANTS;
        key_of_file(key, handle_of(operation, directory), FILE_COOKIE, cookie);
        if (!transaction_get(operation->transaction, key, &value)) {
            return cookie;
        }
    }
    return 0;
}

int directory_add(struct operation *operation, struct inode *directory, const char *name,
                  uint64_t inode, enum fs_type type)
{
    uint8_t storage[16 + FS_NAME_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    if (type == FS_TYPE_DIRECTORY && directory->attributes.links >= FS_LINK_MAX) {
        return -EMLINK;
    }
    uint64_t cookie = find_free_cookie(operation, directory, name, &key);
    if (cookie == 0) {
        return -EMLINK;
    }
    wire_put_u64(&value, inode);
    wire_put_u8(&value, (uint8_t)type);
    struct wire_writer by_name = value;

    wire_put_string(&value, name);
    transaction_put(operation->transaction, &key, &value);

    wire_put_u64(&by_name, cookie);
    key_of_entry(&key, handle_of(operation, directory), name);
    transaction_put(operation->transaction, &key, &by_name);

    directory->entry_count++;
    directory->attributes.links += type == FS_TYPE_DIRECTORY;
    inode_touch_contents(directory);
    inode_store(operation, directory);
    return 0;
}

void directory_remove(struct operation *operation, struct inode *directory, const char *name,
                      const struct entry *entry)
{
    struct key key;

    key_of_entry(&key, handle_of(operation, directory), name);
    transaction_delete(operation->transaction, &key);
    key_of_file(&key, handle_of(operation, directory), FILE_COOKIE, entry->cookie);
    transaction_delete(operation->transaction, &key);

    directory->entry_count--;
    directory->attributes.links -= entry->type == FS_TYPE_DIRECTORY;
    inode_touch_contents(directory);
    inode_store(operation, directory);
}

static uint64_t cookie_of(struct bytes key)
{
    struct fs_handle directory;
    enum file_record record;
    uint64_t cookie;

    key_parse_file(key, &directory, &record, &cookie);
    return cookie;
}

bool directory_list(struct operation *operation, const struct inode *directory, uint64_t *after,
                    size_t limit, struct wire_writer *entries)
{
    struct wire_reader value;
    struct bytes key;
    struct scan scan;

    if (*after >= COOKIE_LIMIT || directory->entry_count == 0) {
        return true;
    }
    key_of_file(&scan.first, handle_of(operation, directory), FILE_COOKIE, *after + 1);
    key_of_file(&scan.end, handle_of(operation, directory), FILE_COOKIE, COOKIE_LIMIT);
    scan_begin(&scan, operation->transaction, LIST_BUDGET);

    for (size_t count = 0; scan_next(&scan, &key, &value); count++) {
        if (count == limit) {
            return false;
        }
        *after = cookie_of(key);
        value_check_version(&value);
        operation_check(operation, &value, "a directory entry");
        wire_put_u64(entries, *after);
        wire_put_bytes(entries, value.next, value.remaining);
    }
    if (scan.paused) {
        *after = cookie_of(key_bytes(&scan.first)) - 1;
    }
    return !scan.paused;
}
