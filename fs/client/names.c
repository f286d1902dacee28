// Operations on attributes and names.
#include "base/core.h"
#include "fs/client/client_private.h"

_Static_assert(FS_LIST_MAX <= SHARD_LIST_MAX, "a listing must fit in one reply");

static bool is_too_long(const char *name)
{
    return strnlen(name, FS_NAME_MAX + 1) > FS_NAME_MAX;
}

int fs_access(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
              uint32_t *granted, struct fs_attributes *attributes)
{
    struct lease_request lease = attribute_cache_prepare(&client->attributes);
    struct shard_call call;
    struct effort effort;

    effort_begin(&effort, client, caller);
    shard_call_begin(&call, SHARD_GET_ATTRIBUTES, file, caller);
    wire_put_u32(&call.arguments, lease.is_wanted ? core_index(client->core) : SHARD_NO_LEASE);
    int status = effort_call(&effort, &call);
    if (status == 0) {
        codec_get_attributes(&call.rpc.results, attributes);
        *granted = wire_get_u8(&call.rpc.results);
        attribute_cache_store(&client->attributes, lease, wire_get_u64(&call.rpc.results), file,
                              attributes);
    }
    return shard_call_end(&call, status);
}

int fs_get_attributes(struct fs_client *client, struct fs_handle file,
                      struct fs_attributes *attributes)
{
    uint32_t granted;

    if (attribute_cache_find(&client->attributes, file, attributes)) {
        return 0;
    }
    return fs_access(client, NULL, file, &granted, attributes);
}

int fs_set_attributes(struct fs_client *client, const struct fs_caller *caller,
                      struct fs_handle file, const struct fs_settings *settings,
                      struct fs_change *change)
{
    struct shard_call call;
    struct effort effort;

    effort_begin_change(&effort, client, caller);
    shard_call_begin(&call, SHARD_SET_ATTRIBUTES, file, &effort.caller);
    codec_put_settings(&call.arguments, settings);
    int status = effort_change(&effort, &call, change);
    if (status == 0 && change->after.size < change->size_before) {
        client_note_space_freed(client);
    }
    return effort_end(&effort, status);
}

static int find_inode(struct effort *effort, struct fs_handle directory, const char *name,
                      uint64_t *inode, struct fs_attributes *directory_attributes)
{
    struct shard_call call;

    shard_call_begin(&call, SHARD_LOOKUP, directory, &effort->caller);
    wire_put_string(&call.arguments, name);
    int status = effort_call(effort, &call);
    if (status == 0 || status == -ENOENT) {
        codec_get_attributes(&call.rpc.results, directory_attributes);
        *inode = wire_get_u64(&call.rpc.results);
    }
    return shard_call_end(&call, status);
}

int fs_lookup(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
              const char *name, struct fs_attributes *found,
              struct fs_attributes *directory_attributes)
{
    struct fs_handle file = {.filesystem = directory.filesystem};
    struct effort effort;

    if (is_too_long(name)) {
        return -ENAMETOOLONG;
    }
    effort_begin(&effort, client, caller);
    for (;;) {
        uint64_t gone = file.inode;
        int status = find_inode(&effort, directory, name, &file.inode, directory_attributes);
        if (status != 0 || file.inode == gone) {
            return status != 0 ? status : -EIO;
        }
        // If the file has been removed in between, the name now says something else.
        status = fs_get_attributes(client, file, found);
        if (status != -ESTALE) {
            return status;
        }
    }
}

int fs_create(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
              const char *name, const struct fs_creation *creation, struct fs_attributes *created,
              struct fs_change *directory_change)
{
    const char *target = creation->type == FS_TYPE_SYMLINK ? creation->target : "";
    struct shard_call call;
    struct effort effort;

    if (is_too_long(name) || strnlen(target, FS_SYMLINK_MAX + 1) > FS_SYMLINK_MAX) {
        return -ENAMETOOLONG;
    }
    effort_begin_change(&effort, client, caller);
    shard_call_begin(&call, SHARD_CREATE, directory, &effort.caller);
    wire_put_string(&call.arguments, name);
    wire_put_u8(&call.arguments, (uint8_t)creation->type);
    codec_put_settings(&call.arguments, &creation->settings);
    wire_put_u32(&call.arguments, creation->device_major);
    wire_put_u32(&call.arguments, creation->device_minor);
    wire_put_string(&call.arguments, target);

    int status = effort_call(&effort, &call);
    if (status == 0) {
        codec_get_change(&call.rpc.results, directory_change);
        codec_get_attributes(&call.rpc.results, created);
    }
    return effort_end(&effort, shard_call_end(&call, status));
}

int fs_read_link(struct fs_client *client, struct fs_handle link, char target[FS_SYMLINK_MAX + 1],
                 struct fs_attributes *attributes)
{
    struct shard_call call;
    struct effort effort;

    effort_begin(&effort, client, NULL);
    shard_call_begin(&call, SHARD_READ_LINK, link, NULL);
    int status = effort_call(&effort, &call);
    if (status == 0) {
        codec_get_attributes(&call.rpc.results, attributes);
        wire_get_string(&call.rpc.results, target, FS_SYMLINK_MAX + 1);
    }
    return shard_call_end(&call, status);
}

int fs_link(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
            struct fs_handle directory, const char *name, struct fs_change *directory_change)
{
    struct shard_call call;
    struct effort effort;

    if (is_too_long(name)) {
        return -ENAMETOOLONG;
    }
    if (file.filesystem != directory.filesystem) {
        return -EXDEV;
    }
    effort_begin_change(&effort, client, caller);
    shard_call_begin(&call, SHARD_LINK, directory, &effort.caller);
    wire_put_string(&call.arguments, name);
    wire_put_u64(&call.arguments, file.inode);
    return effort_end(&effort, effort_change(&effort, &call, directory_change));
}

static int remove_name(struct fs_client *client, const struct fs_caller *caller,
                       struct fs_handle directory, const char *name, bool is_directory,
                       struct fs_change *directory_change)
{
    struct shard_call call;
    struct effort effort;

    if (is_too_long(name)) {
        return -ENAMETOOLONG;
    }
    effort_begin_change(&effort, client, caller);
    shard_call_begin(&call, SHARD_REMOVE, directory, &effort.caller);
    wire_put_string(&call.arguments, name);
    wire_put_u8(&call.arguments, is_directory);
    int status = effort_change(&effort, &call, directory_change);
    if (status == 0) {
        client_note_space_freed(client);
    }
    return effort_end(&effort, status);
}

int fs_unlink(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
              const char *name, struct fs_change *directory_change)
{
    return remove_name(client, caller, directory, name, false, directory_change);
}

int fs_remove_directory(struct fs_client *client, const struct fs_caller *caller,
                        struct fs_handle directory, const char *name,
                        struct fs_change *directory_change)
{
    return remove_name(client, caller, directory, name, true, directory_change);
}

int fs_rename(struct fs_client *client, const struct fs_caller *caller, struct fs_handle from,
              const char *from_name, struct fs_handle to, const char *to_name,
              struct fs_change *from_change)
{
    struct shard_call call;
    struct effort effort;

    if (is_too_long(from_name) || is_too_long(to_name)) {
        return -ENAMETOOLONG;
    }
    if (from.filesystem != to.filesystem) {
        return -EXDEV;
    }
    effort_begin_change(&effort, client, caller);
    shard_call_begin(&call, SHARD_RENAME, from, &effort.caller);
    wire_put_string(&call.arguments, from_name);
    wire_put_u64(&call.arguments, to.inode);
    wire_put_string(&call.arguments, to_name);
    return effort_end(&effort, effort_change(&effort, &call, from_change));
}

// Moves `*after` on, even where it finds no entry.
static int list_some(struct effort *effort, struct fs_handle directory, uint64_t *after,
                     size_t limit, struct fs_listing *listing)
{
    struct shard_call call;
    struct wire_reader *results = &call.rpc.results;

    shard_call_begin(&call, SHARD_LIST, directory, &effort->caller);
    wire_put_u64(&call.arguments, *after);
    wire_put_u32(&call.arguments, (uint32_t)limit);
    int status = effort_call(effort, &call);
    if (status == 0) {
        codec_get_attributes(results, &listing->directory);
        *after = wire_get_u64(results);
        listing->at_end = wire_get_u8(results) != 0;
    }
    while (status == 0 && results->remaining > 0 && listing->count < limit) {
        struct fs_entry *entry = &listing->entries[listing->count++];
        entry->cookie = wire_get_u64(results);
        entry->inode = wire_get_u64(results);
        entry->type = codec_get_type(results);
        wire_get_string(results, entry->name, sizeof entry->name);
    }
    return shard_call_end(&call, status);
}

int fs_list(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
            uint64_t after, size_t limit, struct fs_listing *listing)
{
    struct effort effort;
    int status;

    effort_begin(&effort, client, caller);
    listing->count = 0;
    do {
        status = list_some(&effort, directory, &after, min_u64(limit, FS_LIST_MAX), listing);
    } while (status == 0 && limit > 0 && listing->count == 0 && !listing->at_end);
    return status;
}
