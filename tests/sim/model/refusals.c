// Which errors an operation may meet.
#include <string.h>
#include <sys/stat.h>

#include "tests/sim/model/rules.h"

#define CHANGE_NAMES (FS_ACCESS_WRITE | FS_ACCESS_EXECUTE)

struct inquiry {
    const struct model *model;
    const struct operation *operation;
    const struct fs_caller *caller;
    struct refusals refusals;
};

static void allow_if(struct inquiry *inquiry, bool condition, int error)
{
    if (condition) {
        ASSERT(inquiry->refusals.count < REFUSALS_MAX);
        inquiry->refusals.errors[inquiry->refusals.count++] = error;
    }
}

static bool refuse_if(struct inquiry *inquiry, bool condition, int error)
{
    allow_if(inquiry, condition, error);
    inquiry->refusals.is_required |= condition;
    return condition;
}

bool is_in_group(const struct fs_caller *caller, uint32_t gid)
{
    bool found = caller->gid == gid;
    for (uint32_t i = 0; i < caller->group_count; i++) {
        found |= caller->groups[i] == gid;
    }
    return found;
}

static bool is_directory(const struct model_file *file)
{
    return file->type == FS_TYPE_DIRECTORY;
}

uint32_t granted_access(const struct model_file *file, const struct fs_caller *caller)
{
    if (caller->uid == 0) {
        bool executes = is_directory(file) || (file->mode & 0111) != 0;
        return FS_ACCESS_READ | FS_ACCESS_WRITE | (executes ? FS_ACCESS_EXECUTE : 0);
    }
    if (caller->uid == file->uid) {
        return (file->mode >> 6) & 7;
    }
    return (is_in_group(caller, file->gid) ? file->mode >> 3 : file->mode) & 7;
}

static bool may(const struct inquiry *inquiry, const struct model_file *file, uint32_t access)
{
    return (granted_access(file, inquiry->caller) & access) == access;
}

static bool may_use_data(const struct inquiry *inquiry, const struct model_file *file,
                         uint32_t access)
{
    const struct fs_caller *caller = inquiry->caller;
    bool runs_it = access == FS_ACCESS_READ && may(inquiry, file, FS_ACCESS_EXECUTE);
    return may(inquiry, file, access) ||
           (caller->stateless && (caller->uid == file->uid || runs_it));
}

static bool owns(const struct inquiry *inquiry, const struct model_file *file)
{
    return inquiry->caller->uid == 0 || inquiry->caller->uid == file->uid;
}

static const struct model_file *need_file(struct inquiry *inquiry, uint64_t inode)
{
    const struct model_file *file = model_file(inquiry->model, inode);
    refuse_if(inquiry, file == NULL, ESTALE);
    return file;
}

static const struct model_file *need_directory(struct inquiry *inquiry, uint64_t inode,
                                               uint32_t access)
{
    const struct model_file *file = need_file(inquiry, inode);
    if (file == NULL || refuse_if(inquiry, !is_directory(file), ENOTDIR)) {
        return NULL;
    }
    refuse_if(inquiry, !may(inquiry, file, access), EACCES);
    return file;
}

static void need_data(struct inquiry *inquiry, const struct model_file *file, uint32_t access)
{
    refuse_if(inquiry, file->type != FS_TYPE_FILE, is_directory(file) ? EISDIR : EINVAL);
    refuse_if(inquiry, !may_use_data(inquiry, file, access), EACCES);
}

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

// Returns the file that has the name. `if_dots` is POSIX's error for "." and "..", besides EINVAL.
static const struct model_file *need_name(struct inquiry *inquiry, uint64_t directory,
                                          const char *name, int if_dots)
{
    refuse_if(inquiry, strlen(name) > FS_NAME_MAX, ENAMETOOLONG);
    refuse_if(inquiry, name[0] == '\0' || strchr(name, '/') != NULL || is_dots(name), EINVAL);
    allow_if(inquiry, name[0] == '\0', ENOENT);
    allow_if(inquiry, is_dots(name), if_dots);
    return model_lookup(inquiry->model, directory, name);
}

static void need_free_name(struct inquiry *inquiry)
{
    const struct operation *operation = inquiry->operation;
    need_directory(inquiry, operation->directory, CHANGE_NAMES);
    bool taken = need_name(inquiry, operation->directory, operation->name, EEXIST) != NULL;
    refuse_if(inquiry, taken, EEXIST);
}

// Returns the file that would lose the name, or NULL.
static const struct model_file *need_removable(struct inquiry *inquiry, uint64_t inode,
                                               const char *name, int if_dots, bool must_exist)
{
    const struct model_file *directory = need_directory(inquiry, inode, CHANGE_NAMES);
    const struct model_file *file = need_name(inquiry, inode, name, if_dots);
    if (directory == NULL || refuse_if(inquiry, must_exist && file == NULL, ENOENT)) {
        return NULL;
    }
    bool is_guarded = file != NULL && (directory->mode & S_ISVTX) != 0 &&
                      !owns(inquiry, directory) && !owns(inquiry, file);
    refuse_if(inquiry, is_guarded, EPERM);
    allow_if(inquiry, is_guarded, EACCES);
    return file;
}

static void need_empty(struct inquiry *inquiry, const struct model_file *directory)
{
    bool has_entries = false;
    for (size_t i = 0; i < inquiry->model->entry_count; i++) {
        has_entries |= inquiry->model->entries[i].directory == directory->inode;
    }
    refuse_if(inquiry, has_entries, ENOTEMPTY);
}

static void check_lookup(struct inquiry *inquiry)
{
    const struct operation *operation = inquiry->operation;
    bool is_there = need_directory(inquiry, operation->directory, FS_ACCESS_EXECUTE) != NULL;
    if (!is_dots(operation->name)) {
        bool found = need_name(inquiry, operation->directory, operation->name, 0) != NULL;
        refuse_if(inquiry, is_there && !found, ENOENT);
    }
}

static void check_settings(struct inquiry *inquiry, const struct model_file *file)
{
    const struct fs_settings *settings = &inquiry->operation->settings;
    const struct fs_caller *caller = inquiry->caller;
    uint32_t which = settings->which;
    bool is_owner = owns(inquiry, file);
    bool new_user = (which & FS_SET_UID) && settings->uid != file->uid;
    bool new_group = (which & FS_SET_GID) && settings->gid != file->gid;
    bool foreign_group = new_group && !is_in_group(caller, settings->gid);

    refuse_if(inquiry, (which & FS_SET_IF_UNCHANGED) && !inquiry->operation->guard_is_current,
              ECANCELED);
    refuse_if(inquiry, (which & (FS_SET_MODE | FS_SET_ACCESSED | FS_SET_MODIFIED)) && !is_owner,
              EPERM);
    refuse_if(inquiry, caller->uid != 0 && (new_user || foreign_group), EPERM);
    refuse_if(inquiry, new_group && !is_owner, EPERM);
    allow_if(inquiry, (which & (FS_SET_UID | FS_SET_GID)) && !is_owner, EPERM);
    if (which & (FS_SET_ACCESSED_NOW | FS_SET_MODIFIED_NOW)) {
        refuse_if(inquiry, !is_owner && !may(inquiry, file, FS_ACCESS_WRITE), EACCES);
    }
    if (which & FS_SET_SIZE) {
        need_data(inquiry, file, FS_ACCESS_WRITE);
    }
}

static bool is_within(const struct model *model, uint64_t inode, uint64_t ancestor)
{
    const struct model_file *file = model_file(model, inode);
    while (file != NULL && file->inode != ancestor) {
        file = model_file(model, file->parent);
    }
    return file != NULL;
}

static void check_rename(struct inquiry *inquiry)
{
    const struct operation *operation = inquiry->operation;
    const struct model_file *moved =
        need_removable(inquiry, operation->directory, operation->name, EBUSY, true);
    const struct model_file *replaced =
        need_removable(inquiry, operation->to_directory, operation->to_name, EEXIST, false);
    if (moved == NULL) {
        return;
    }
    if (moved == replaced) {
        // Nothing happens, so permissions need not be looked at.
        inquiry->refusals.is_required = false;
        return;
    }
    if (is_directory(moved) && operation->directory != operation->to_directory) {
        refuse_if(inquiry, is_within(inquiry->model, operation->to_directory, moved->inode),
                  EINVAL);
        allow_if(inquiry, !may(inquiry, moved, FS_ACCESS_WRITE), EACCES);
    }
    if (replaced != NULL) {
        refuse_if(inquiry, is_directory(moved) && !is_directory(replaced), ENOTDIR);
        refuse_if(inquiry, !is_directory(moved) && is_directory(replaced), EISDIR);
        need_empty(inquiry, replaced);
    }
}

static void check_names(struct inquiry *inquiry)
{
    const struct operation *operation = inquiry->operation;
    const struct model_file *file = NULL;
    switch (operation->kind) {
    case OPERATION_LOOKUP:
        check_lookup(inquiry);
        break;
    case OPERATION_LIST:
        need_directory(inquiry, operation->directory, FS_ACCESS_READ);
        break;
    case OPERATION_CREATE:
    case OPERATION_LINK:
        need_free_name(inquiry);
        break;
    case OPERATION_UNLINK:
        file = need_removable(inquiry, operation->directory, operation->name, EISDIR, true);
        refuse_if(inquiry, file != NULL && is_directory(file), EISDIR);
        break;
    case OPERATION_REMOVE_DIRECTORY:
        file = need_removable(inquiry, operation->directory, operation->name, ENOTEMPTY, true);
        if (file != NULL) {
            refuse_if(inquiry, !is_directory(file), ENOTDIR);
            need_empty(inquiry, file);
        }
        break;
    case OPERATION_RENAME:
        check_rename(inquiry);
        break;
    default:
        break;
    }
}

static void check_file(struct inquiry *inquiry, const struct model_file *file)
{
    switch (inquiry->operation->kind) {
    case OPERATION_READ_LINK:
        refuse_if(inquiry, file->type != FS_TYPE_SYMLINK, EINVAL);
        break;
    case OPERATION_READ:
        need_data(inquiry, file, FS_ACCESS_READ);
        break;
    case OPERATION_WRITE:
        need_data(inquiry, file, FS_ACCESS_WRITE);
        break;
    case OPERATION_SET_ATTRIBUTES:
        check_settings(inquiry, file);
        break;
    case OPERATION_LINK:
        refuse_if(inquiry, is_directory(file), EPERM);
        break;
    default:
        break;
    }
}

struct refusals refusals_of(const struct model *model, const struct operation *operation)
{
    struct inquiry inquiry = {.model = model, .operation = operation, .caller = operation->caller};
    uint64_t end = operation->kind == OPERATION_WRITE ? operation->offset + operation->size
                                                      : operation->settings.size;
    refuse_if(&inquiry, end > FS_FILE_SIZE_MAX, EFBIG);
    const struct model_file *file = operation->file ? need_file(&inquiry, operation->file) : NULL;
    if (file != NULL) {
        check_file(&inquiry, file);
    }
    check_names(&inquiry);
    return inquiry.refusals;
}
