// Whether what an operation returned is what the model holds.
#include <inttypes.h>
#include <string.h>

#include "tests/sim/model/rules.h"

static bool same(const char *what, uint64_t got, uint64_t expected, struct error *why)
{
    if (got != expected && why != NULL) {
        error_set(why, -EINVAL, "%s is %" PRIu64 ", expected %" PRIu64, what, got, expected);
    }
    return got == expected;
}

static bool holds(bool condition, const char *complaint, struct error *why)
{
    if (!condition && why != NULL) {
        error_set(why, -EINVAL, "%s", complaint);
    }
    return condition;
}

static bool times_equal(struct fs_time a, struct fs_time b)
{
    return a.seconds == b.seconds && a.nanoseconds == b.nanoseconds;
}

static bool modified_matches(const struct model_file *file, struct fs_time time)
{
    if (time.seconds >= MODEL_RECENT_SECONDS) {
        return file->age != MODEL_AGE_AS_SET;
    }
    return file->age != MODEL_AGE_RECENT && times_equal(time, file->modified);
}

static bool used_bytes_match(const struct model_file *file, uint64_t used_bytes)
{
    return used_bytes >= content_written_bytes(file->content, 1) &&
           (file->has_shrunk || used_bytes <= content_written_bytes(file->content, BLOCK_BYTES));
}

static bool attributes_match(const struct model_file *file, const struct fs_attributes *got,
                             struct error *why)
{
    bool is_directory = file->type == FS_TYPE_DIRECTORY;
    return same("the inode", got->inode, file->inode, why) &&
           same("the type", got->type, file->type, why) &&
           same("the mode", got->mode, file->mode, why) &&
           same("the uid", got->uid, file->uid, why) && same("the gid", got->gid, file->gid, why) &&
           same("the link count", got->links, file->links, why) &&
           same("the major number", got->device_major, file->device_major, why) &&
           same("the minor number", got->device_minor, file->device_minor, why) &&
           (is_directory ? same("the parent", got->parent, file->parent, why)
                         : same("the size", got->size, file->size, why)) &&
           holds(modified_matches(file, got->modified), "the time of modification is wrong", why) &&
           holds(file->type != FS_TYPE_FILE || used_bytes_match(file, got->used_bytes),
                 "the used bytes are not those written", why);
}

static bool data_matches(const struct model_file *file, const struct operation *operation,
                         struct error *why)
{
    struct slice data = operation->result.data;
    uint64_t left = file->size - min_u64(file->size, operation->offset);
    if (!same("the number of bytes", data.size, min_u64(left, operation->size), why)) {
        return false;
    }
    size_t equal = content_compare(file->content, operation->offset, data.data, data.size);
    if (equal < data.size && why != NULL) {
        error_set(why, -EINVAL, "the byte at %" PRIu64 ", %#x, is wrong", operation->offset + equal,
                  data.data[equal]);
    }
    return equal == data.size;
}

static bool target_matches(const struct model_file *file, struct slice target)
{
    return target.size == file->size && memcmp(target.data, file->target, target.size) == 0;
}

// The model does not know the order of cookies, so it judges a page that is not the whole only by
// its entries.
static bool listing_matches(const struct model *model, const struct operation *operation,
                            struct error *why)
{
    const struct result *result = &operation->result;
    uint64_t cookie = max_u64(operation->offset, FS_COOKIE_FIRST - 1);
    for (size_t i = 0; i < result->entry_count; i++) {
        const struct fs_entry *entry = &result->entries[i];
        const struct model_file *file = model_lookup(model, operation->directory, entry->name);
        bool is_repeated = false;
        for (size_t earlier = 0; earlier < i; earlier++) {
            is_repeated |= strcmp(result->entries[earlier].name, entry->name) == 0;
        }
        if (file == NULL || is_repeated) {
            return holds(false, "an entry is listed that is not there", why);
        }
        if (!same("an entry's inode", entry->inode, file->inode, why) ||
            !same("an entry's type", entry->type, file->type, why) ||
            !holds(entry->cookie > cookie && entry->cookie <= INT64_MAX, "a cookie is amiss",
                   why)) {
            return false;
        }
        cookie = entry->cookie;
    }

    size_t count = 0;
    for (size_t i = 0; i < model->entry_count; i++) {
        count += model->entries[i].directory == operation->directory;
    }
    bool is_whole = operation->offset == 0 && result->at_end;
    return holds(result->entry_count <= operation->size, "the page is too long", why) &&
           holds(result->entry_count > 0 || result->at_end, "an empty page is not the last", why) &&
           (!is_whole || same("the number of entries", result->entry_count, count, why));
}

// A lookup finds the name first, and reads the file's attributes after that. Whoever records one
// adds a get_attributes for the second half.
static bool lookup_matches(const struct model *model, const struct operation *operation,
                           struct error *why)
{
    uint64_t inode = operation->directory;
    if (strcmp(operation->name, "..") == 0) {
        inode = model_file(model, inode)->parent;
    } else if (strcmp(operation->name, ".") != 0) {
        inode = model_lookup(model, inode, operation->name)->inode;
    }
    return same("the inode", operation->result.attributes.inode, inode, why);
}

static bool file_result_matches(const struct model_file *old, const struct model_file *file,
                                const struct operation *operation, struct error *why)
{
    const struct result *result = &operation->result;
    const struct fs_settings *settings = &operation->settings;
    if (!attributes_match(file, &result->attributes, why)) {
        return false;
    }
    switch (operation->kind) {
    case OPERATION_ACCESS:
        return same("the access", result->granted, granted_access(file, operation->caller), why);
    case OPERATION_READ_LINK:
        return holds(target_matches(file, result->data), "the target is wrong", why);
    case OPERATION_READ:
        return data_matches(file, operation, why);
    case OPERATION_WRITE:
    case OPERATION_SET_ATTRIBUTES:
        return (file->type == FS_TYPE_DIRECTORY ||
                same("the size before", result->size_before, old->size, why)) &&
               holds(!(settings->which & FS_SET_ACCESSED) ||
                         times_equal(result->attributes.accessed, settings->accessed),
                     "the time of access is wrong", why);
    default:
        return true;
    }
}

bool result_matches(const struct model *before, const struct model *after,
                    const struct operation *operation, struct error *why)
{
    const struct fs_attributes *attributes = &operation->result.attributes;
    if (operation->result.is_replayed) {
        return true;
    }
    if (operation->kind == OPERATION_LOOKUP) {
        return lookup_matches(after, operation, why);
    }
    if (operation->kind == OPERATION_CREATE) {
        return attributes_match(model_file(after, attributes->inode), attributes, why);
    }
    if (operation->directory != 0) {
        return attributes_match(model_file(after, operation->directory), attributes, why) &&
               (operation->kind != OPERATION_LIST || listing_matches(after, operation, why));
    }
    return file_result_matches(model_file(before, operation->file),
                               model_file(after, operation->file), operation, why);
}
