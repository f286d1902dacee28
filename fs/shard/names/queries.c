#include "fs/shard/names/queries.h"

#include "fs/shard/names/permissions.h"

struct peek_query {
    uint64_t inode;
    const char *name;
    struct peek *peek;
};

struct list_query {
    uint64_t after;
    size_t limit;
};

static int run_peek(struct operation *operation, void *argument)
{
    const struct peek_query *query = argument;
    struct inode inode;

    bool has_name = query->name[0] != '\0';
    int status = has_name ? inode_load_directory(operation, query->inode, &inode)
                          : inode_load(operation, query->inode, &inode);
    if (status != 0) {
        return status;
    }
    *query->peek = (struct peek){.attributes = inode.attributes};
    if (has_name) {
        status = permissions_check(&operation->caller, &inode.attributes, FS_ACCESS_EXECUTE);
        query->peek->entry = directory_find(operation, &inode, query->name);
    }
    return status;
}

int query_peek(struct operation *operation, uint64_t inode, const char *name, struct peek *peek)
{
    struct shard_call call;

    if (inode_shard(inode) == operation->shard->id) {
        return operation_run(operation, run_peek, &(struct peek_query){inode, name, peek});
    }
    shard_call_begin(&call, SHARD_PEEK, operation_handle(operation, inode), &operation->caller);
    wire_put_string(&call.arguments, name);
    int status = operation_call(operation, &call);

    codec_get_attributes(&call.rpc.results, &peek->attributes);
    peek->entry.inode = wire_get_u64(&call.rpc.results);
    peek->entry.type = wire_get_u8(&call.rpc.results);
    return shard_call_end(&call, status);
}

int serve_peek(struct operation *operation)
{
    struct wire_writer *results = &operation->rpc->results;
    char name[FS_NAME_MAX + 1];
    struct peek peek;

    wire_get_string(&operation->rpc->arguments, name, sizeof name);
    int status = operation->rpc->arguments.failed
                     ? -EPROTO
                     : query_peek(operation, operation->file.inode, name, &peek);
    if (status == 0) {
        codec_put_attributes(results, &peek.attributes);
        wire_put_u64(results, peek.entry.inode);
        wire_put_u8(results, (uint8_t)peek.entry.type);
    }
    return status;
}

int serve_get_attributes(struct operation *operation)
{
    struct wire_writer *results = &operation->rpc->results;
    struct peek peek;

    uint32_t core = wire_get_u32(&operation->rpc->arguments);
    int status = operation->rpc->arguments.failed
                     ? -EPROTO
                     : query_peek(operation, operation->file.inode, "", &peek);
    if (status == 0) {
        bool leased = core != SHARD_NO_LEASE && leases_grant(operation, core, &peek.attributes);
        codec_put_attributes(results, &peek.attributes);
        wire_put_u8(results, (uint8_t)permissions_granted(&operation->caller, &peek.attributes));
        wire_put_u64(results, leased ? SHARD_CACHE_LEASE : 0);
    }
    return status;
}

int serve_lookup(struct operation *operation)
{
    struct wire_writer *results = &operation->rpc->results;
    char name[FS_NAME_MAX + 1];
    struct peek peek;

    int status = directory_get_name(&operation->rpc->arguments, name);
    if (status == 0) {
        status = query_peek(operation, operation->file.inode, name, &peek);
    }
    if (status != 0) {
        return status;
    }
    if (directory_is_dot(name)) {
        peek.entry.inode = name[1] == '\0' ? peek.attributes.inode : peek.attributes.parent;
    }
    codec_put_attributes(results, &peek.attributes);
    wire_put_u64(results, peek.entry.inode);
    return peek.entry.inode != 0 ? 0 : -ENOENT;
}

static int run_list(struct operation *operation, void *argument)
{
    const struct list_query *query = argument;
    struct wire_writer *results = &operation->rpc->results;
    struct inode directory;

    int status = inode_load_directory(operation, operation->file.inode, &directory);
    if (status == 0) {
        status = permissions_check(&operation->caller, &directory.attributes, FS_ACCESS_READ);
    }
    if (status != 0) {
        return status;
    }
    codec_put_attributes(results, &directory.attributes);

    // How far it got is known only afterwards.
    const size_t summary_bytes = sizeof(uint64_t) + 1;
    struct wire_writer summary = wire_writer(wire_reserve(results, summary_bytes), summary_bytes);
    uint64_t reached = query->after;
    bool at_end = directory_list(operation, &directory, &reached, query->limit, results);
    wire_put_u64(&summary, reached);
    wire_put_u8(&summary, at_end);
    return 0;
}

int serve_list(struct operation *operation)
{
    struct wire_reader *arguments = &operation->rpc->arguments;
    struct list_query query;

    query.after = wire_get_u64(arguments);
    query.limit = min_u64(wire_get_u32(arguments), SHARD_LIST_MAX);
    return arguments->failed ? -EPROTO : operation_run(operation, run_list, &query);
}

static int run_read_link(struct operation *operation, void *argument)
{
    struct wire_reader target;
    struct inode inode;
    struct key key;

    int status = inode_load(operation, operation->file.inode, &inode);
    if (status != 0 || inode.attributes.type != FS_TYPE_SYMLINK) {
        return status != 0 ? status : -EINVAL;
    }
    key_of_file(&key, operation->file, FILE_SYMLINK, 0);
    if (!operation_get(operation, &key, &target) || target.failed) {
        transaction_report_damage(operation->transaction, "a symbolic link has no target");
        return -EIO;
    }
    codec_put_attributes(&operation->rpc->results, &inode.attributes);
    wire_put_blob(&operation->rpc->results, target.next, target.remaining);
    return 0;
}

int serve_read_link(struct operation *operation)
{
    return operation_run(operation, run_read_link, NULL);
}
