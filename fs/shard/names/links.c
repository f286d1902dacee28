#include "fs/shard/names/links.h"

#include "base/clock.h"
#include "fs/shard/names/coordinator.h"
#include "fs/shard/names/permissions.h"
#include "fs/shard/names/queries.h"

struct request {
    char name[FS_NAME_MAX + 1];
    uint64_t inode; // the file to link, or the directory to rename into
    bool is_directory;
    char new_name[FS_NAME_MAX + 1];
};

static int peek_own(struct operation *operation, const char *name, struct peek *peek,
                    uint64_t *seen)
{
    int status = query_peek(operation, operation->file.inode, name, peek);
    if (status == 0) {
        *seen = peek->entry.inode;
    }
    return status;
}

static int check_writable(const struct operation *operation, const struct peek *directory)
{
    return permissions_check(&operation->caller, &directory->attributes, FS_ACCESS_WRITE);
}

static bool is_sticky(const struct operation *operation, const struct peek *directory)
{
    return permissions_need_ownership(&operation->caller, &directory->attributes);
}

// Points a name at another inode, or with NULL removes it.
static void add_entry_step(struct operation *operation, struct plan *plan,
                           const struct peek *directory, const char *name,
                           const struct entry *entry)
{
    struct step step = {
        .kind = STEP_SET_ENTRY,
        .inode = directory->attributes.inode,
        .expected = directory->entry.inode,
        .value = entry != NULL ? entry->inode : 0,
        .type = entry != NULL ? entry->type : 0,
        .needs_owner = is_sticky(operation, directory),
    };
    plan_add(plan, step, name);
}

// A step on the inode that the directory's entry names.
static void add_inode_step(struct operation *operation, struct plan *plan, enum step_kind kind,
                           const struct peek *directory, uint64_t value)
{
    struct step step = {
        .kind = kind,
        .inode = directory->entry.inode,
        .value = value,
        .needs_owner = is_sticky(operation, directory),
    };
    plan_add(plan, step, "");
}

// Whether the directory's entry may be removed, or replaced, by something that is or is not one.
static int check_removal(const struct operation *operation, const struct peek *directory,
                         bool is_directory)
{
    int status = check_writable(operation, directory);
    if (status == 0 && (directory->entry.type == FS_TYPE_DIRECTORY) != is_directory) {
        status = is_directory ? -ENOTDIR : -EISDIR;
    }
    return status;
}

static int plan_link(struct operation *operation, struct plan *plan, uint64_t *seen, void *argument)
{
    const struct request *request = argument;
    struct peek directory;
    struct peek file;

    int status = peek_own(operation, request->name, &directory, seen);
    if (status == 0) {
        status = query_peek(operation, request->inode, "", &file);
    }
    if (status != 0) {
        return status;
    }
    if (directory.entry.inode != 0 || directory_is_dot(request->name)) {
        return -EEXIST;
    }
    status = check_writable(operation, &directory);
    if (status == 0) {
        status =
            file.attributes.type == FS_TYPE_DIRECTORY ? -EPERM : operation_check_space(operation);
    }
    plan_add(plan, (struct step){.kind = STEP_ADD_LINK, .inode = request->inode}, "");
    add_entry_step(operation, plan, &directory, request->name,
                   &(struct entry){.inode = request->inode, .type = file.attributes.type});
    return status;
}

int serve_link(struct operation *operation)
{
    struct request request;

    int status = directory_get_name(&operation->rpc->arguments, request.name);
    request.inode = wire_get_u64(&operation->rpc->arguments);
    return status != 0 ? status : coordinator_run(operation, request.name, plan_link, &request);
}

static int plan_remove(struct operation *operation, struct plan *plan, uint64_t *seen,
                       void *argument)
{
    const struct request *request = argument;
    struct peek directory;

    int status = peek_own(operation, request->name, &directory, seen);
    if (status != 0) {
        return status;
    }
    if (directory_is_dot(request->name)) {
        if (!request->is_directory) {
            return -EISDIR;
        }
        return request->name[1] == '\0' ? -EINVAL : -ENOTEMPTY;
    }
    if (directory.entry.inode == 0) {
        return -ENOENT;
    }
    add_inode_step(operation, plan, STEP_DROP_LINK, &directory, 0);
    add_entry_step(operation, plan, &directory, request->name, NULL);
    return check_removal(operation, &directory, request->is_directory);
}

int serve_remove(struct operation *operation)
{
    struct request request;

    int status = directory_get_name(&operation->rpc->arguments, request.name);
    request.is_directory = wire_get_u8(&operation->rpc->arguments) != 0;
    return status != 0 ? status : coordinator_run(operation, request.name, plan_remove, &request);
}

// Whether `ancestor` is the directory `inode`, or above it.
static int is_within(struct operation *operation, uint64_t inode, uint64_t ancestor, bool *within)
{
    while (inode != ancestor && inode != FS_ROOT_INODE) {
        struct peek peek;
        int status = query_peek(operation, inode, "", &peek);
        if (status != 0) {
            return status == -ESTALE ? SHARD_CONFLICT : status;
        }
        // Moves made during the walk can lead it in a circle.
        if (clock_now() >= operation->deadline) {
            return SHARD_DELAYED;
        }
        inode = peek.attributes.parent;
    }
    *within = inode == ancestor;
    return 0;
}

// A directory must not move into itself. The walk that shows it is valid only if no other directory
// has moved since it began, which the plan's step on MOVES_INODE ensures.
static int plan_directory_move(struct operation *operation, struct plan *plan, uint64_t moved,
                               uint64_t new_parent)
{
    struct peek before;
    struct peek after;
    bool within = false;

    int status = query_peek(operation, MOVES_INODE, "", &before);
    if (status == 0) {
        status = is_within(operation, new_parent, moved, &within);
    }
    if (status != 0) {
        return status;
    }
    if (within) {
        status = query_peek(operation, MOVES_INODE, "", &after);
        if (status == 0) {
            status = after.attributes.change == before.attributes.change ? -EINVAL : SHARD_CONFLICT;
        }
        return status;
    }
    struct step step = {STEP_COUNT_MOVE, MOVES_INODE, .expected = before.attributes.change};
    plan_add(plan, step, "");
    return 0;
}

static int plan_rename(struct operation *operation, struct plan *plan, uint64_t *seen,
                       void *argument)
{
    const struct request *request = argument;
    struct peek from;
    struct peek to;

    int status = peek_own(operation, request->name, &from, seen);
    if (status == 0) {
        status = query_peek(operation, request->inode, request->new_name, &to);
    }
    if (status != 0) {
        return status;
    }
    if (directory_is_dot(request->name) || directory_is_dot(request->new_name)) {
        return -EINVAL;
    }
    if (from.entry.inode == 0 || from.entry.inode == to.entry.inode) {
        return from.entry.inode == 0 ? -ENOENT : 0;
    }

    bool is_directory = from.entry.type == FS_TYPE_DIRECTORY;
    bool reparents = is_directory && request->inode != operation->file.inode;
    if (reparents) {
        status = plan_directory_move(operation, plan, from.entry.inode, request->inode);
    }
    if (status == 0) {
        status = check_writable(operation, &from);
    }
    if (status == 0) {
        status = to.entry.inode != 0 ? check_removal(operation, &to, is_directory)
                                     : check_writable(operation, &to);
    }

    // What is replaced goes first: it may be the old parent, and must not yet look empty.
    if (to.entry.inode != 0) {
        add_inode_step(operation, plan, STEP_DROP_LINK, &to, 0);
    }
    add_inode_step(operation, plan, STEP_RENAME, &from, reparents ? request->inode : 0);
    add_entry_step(operation, plan, &from, request->name, NULL);
    add_entry_step(operation, plan, &to, request->new_name, &from.entry);
    return status;
}

int serve_rename(struct operation *operation)
{
    struct wire_reader *arguments = &operation->rpc->arguments;
    struct request request;

    int status = directory_get_name(arguments, request.name);
    request.inode = wire_get_u64(arguments);
    if (status == 0) {
        status = directory_get_name(arguments, request.new_name);
    }
    return status != 0 ? status : coordinator_run(operation, request.name, plan_rename, &request);
}
