#include "tests/sim/workload/call.h"

#include <string.h>

#include "base/memory.h"
#include "tests/sim/model/content.h"

struct call {
    struct fs_client *client;
    struct fs_caller caller;
    struct fs_handle file;
    struct fs_handle directory;
    const struct operation *operation;
    struct fs_change change;
    struct result result;
};

static int read_link(struct call *call)
{
    char target[FS_SYMLINK_MAX + 1];
    int status = fs_read_link(call->client, call->file, target, &call->result.attributes);
    if (status == 0) {
        call->result.data = slice_copy(target, strlen(target));
    }
    return status;
}

static int list(struct call *call)
{
    struct fs_listing *listing = memory_allocate(sizeof *listing);
    int status = fs_list(call->client, &call->caller, call->directory, call->operation->offset,
                         call->operation->size, listing);
    if (status == 0) {
        call->result.attributes = listing->directory;
        call->result.at_end = listing->at_end;
        call->result.entry_count = listing->count;
        call->result.entries = memory_allocate((listing->count + 1) * sizeof(struct fs_entry));
        memcpy(call->result.entries, listing->entries, listing->count * sizeof(struct fs_entry));
    }
    free(listing);
    return status;
}

static int read_data(struct call *call)
{
    struct payload data = {0};
    int status = fs_read(call->client, &call->caller, call->file, call->operation->offset,
                         call->operation->size, &data, &call->result.attributes);
    if (status == 0 && data.size > 0) {
        call->result.data = payload_flatten(&data, 0, data.size);
    }
    payload_release(&data);
    return status;
}

static int write_data(struct call *call)
{
    const struct operation *operation = call->operation;
    struct slice data = slice_copy(content_pattern(operation->pattern), operation->size);
    int status =
        fs_write(call->client, &call->caller, call->file, operation->offset, data, &call->change);
    slice_release(&data);
    return status;
}

static int dispatch(struct call *call)
{
    const struct operation *operation = call->operation;
    struct fs_client *client = call->client;
    const struct fs_caller *caller = &call->caller;
    struct fs_attributes *attributes = &call->result.attributes;
    struct fs_handle to = {call->directory.filesystem, operation->to_directory};
    struct fs_attributes of_directory;

    switch (operation->kind) {
    case OPERATION_GET_ATTRIBUTES:
        return fs_get_attributes(client, call->file, attributes);
    case OPERATION_ACCESS:
        return fs_access(client, caller, call->file, &call->result.granted, attributes);
    case OPERATION_LOOKUP:
        return fs_lookup(client, caller, call->directory, operation->name, attributes,
                         &of_directory);
    case OPERATION_READ_LINK:
        return read_link(call);
    case OPERATION_LIST:
        return list(call);
    case OPERATION_READ:
        return read_data(call);
    case OPERATION_WRITE:
        return write_data(call);
    case OPERATION_SET_ATTRIBUTES:
        return fs_set_attributes(client, caller, call->file, &operation->settings, &call->change);
    case OPERATION_CREATE:
        return fs_create(client, caller, call->directory, operation->name, &operation->creation,
                         attributes, &call->change);
    case OPERATION_LINK:
        return fs_link(client, caller, call->file, call->directory, operation->name, &call->change);
    case OPERATION_UNLINK:
        return fs_unlink(client, caller, call->directory, operation->name, &call->change);
    case OPERATION_REMOVE_DIRECTORY:
        return fs_remove_directory(client, caller, call->directory, operation->name, &call->change);
    default:
        return fs_rename(client, caller, call->directory, operation->name, to, operation->to_name,
                         &call->change);
    }
}

struct result call_operation(struct fs_client *client, uint32_t filesystem,
                             const struct operation *operation, struct fs_retry retry)
{
    struct call call = {
        .client = client,
        .caller = *operation->caller,
        .file = {filesystem, operation->file},
        .directory = {filesystem, operation->directory},
        .operation = operation,
    };
    call.caller.retry = retry;
    call.result.status = dispatch(&call);
    if (call.result.status == 0 && operation_is_change(operation)) {
        call.result.is_replayed = !call.change.has_before;
        call.result.size_before = call.change.size_before;
        if (operation->kind != OPERATION_CREATE) {
            call.result.attributes = call.change.after;
        }
    }
    return call.result;
}
