#include "fs/shard/names/permissions.h"

#include <sys/stat.h>

#define MODE_BITS 07777
#define ANY_EXECUTE (S_IXUSR | S_IXGRP | S_IXOTH)

static bool is_root(const struct fs_caller *caller)
{
    return caller->uid == 0;
}

static bool is_in_group(const struct fs_caller *caller, uint32_t gid)
{
    for (uint32_t i = 0; i < caller->group_count; i++) {
        if (caller->groups[i] == gid) {
            return true;
        }
    }
    return caller->gid == gid;
}

bool permissions_is_owner(const struct fs_caller *caller, const struct fs_attributes *file)
{
    return is_root(caller) || caller->uid == file->uid;
}

uint32_t permissions_granted(const struct fs_caller *caller, const struct fs_attributes *file)
{
    if (is_root(caller)) {
        bool executable = file->type == FS_TYPE_DIRECTORY || (file->mode & ANY_EXECUTE) != 0;
        return FS_ACCESS_READ | FS_ACCESS_WRITE | (executable ? FS_ACCESS_EXECUTE : 0);
    }
    if (caller->uid == file->uid) {
        return (file->mode & S_IRWXU) >> 6;
    }
    return is_in_group(caller, file->gid) ? (file->mode & S_IRWXG) >> 3 : file->mode & S_IRWXO;
}

int permissions_check(const struct fs_caller *caller, const struct fs_attributes *file,
                      uint32_t wanted)
{
    return (permissions_granted(caller, file) & wanted) == wanted ? 0 : -EACCES;
}

int permissions_check_data(const struct fs_caller *caller, const struct fs_attributes *file,
                           enum fs_access wanted)
{
    if (file->type != FS_TYPE_FILE) {
        return file->type == FS_TYPE_DIRECTORY ? -EISDIR : -EINVAL;
    }
    if (caller->stateless &&
        (caller->uid == file->uid ||
         (wanted == FS_ACCESS_READ && permissions_check(caller, file, FS_ACCESS_EXECUTE) == 0))) {
        return 0;
    }
    return permissions_check(caller, file, wanted);
}

bool permissions_need_ownership(const struct fs_caller *caller,
                                const struct fs_attributes *directory)
{
    return (directory->mode & S_ISVTX) != 0 && !permissions_is_owner(caller, directory);
}

static void drop_privileges(struct fs_attributes *file)
{
    file->mode &= ~(uint32_t)S_ISUID;
    if ((file->mode & S_IXGRP) != 0) {
        file->mode &= ~(uint32_t)S_ISGID;
    }
}

void permissions_note_write(const struct fs_caller *caller, struct fs_attributes *file)
{
    if (!is_root(caller)) {
        drop_privileges(file);
    }
}

static int check_settings(const struct fs_caller *caller, const struct fs_attributes *file,
                          const struct fs_settings *settings)
{
    const uint32_t for_owners =
        FS_SET_MODE | FS_SET_UID | FS_SET_GID | FS_SET_ACCESSED | FS_SET_MODIFIED;
    uint32_t which = settings->which;

    if (((which & FS_SET_ACCESSED) && settings->accessed.nanoseconds >= SECOND) ||
        ((which & FS_SET_MODIFIED) && settings->modified.nanoseconds >= SECOND)) {
        return -EINVAL;
    }
    if (is_root(caller)) {
        return 0;
    }
    if (caller->uid != file->uid) {
        if (which & for_owners) {
            return -EPERM;
        }
        bool touches = which & (FS_SET_ACCESSED_NOW | FS_SET_MODIFIED_NOW);
        return touches ? permissions_check(caller, file, FS_ACCESS_WRITE) : 0;
    }
    if ((which & FS_SET_UID) && settings->uid != file->uid) {
        return -EPERM;
    }
    if ((which & FS_SET_GID) && settings->gid != file->gid && !is_in_group(caller, settings->gid)) {
        return -EPERM;
    }
    return 0;
}

int permissions_apply(const struct fs_caller *caller, struct fs_attributes *file,
                      const struct fs_settings *settings)
{
    uint32_t which = settings->which;
    int status = check_settings(caller, file, settings);
    if (status != 0) {
        return status;
    }

    file->uid = which & FS_SET_UID ? settings->uid : file->uid;
    file->gid = which & FS_SET_GID ? settings->gid : file->gid;
    if ((which & (FS_SET_UID | FS_SET_GID)) && file->type != FS_TYPE_DIRECTORY) {
        drop_privileges(file);
    }
    if (which & FS_SET_MODE) {
        file->mode = settings->mode & MODE_BITS;
        if (!is_root(caller) && !is_in_group(caller, file->gid)) {
            file->mode &= ~(uint32_t)S_ISGID;
        }
    }
    if (which & (FS_SET_ACCESSED | FS_SET_ACCESSED_NOW)) {
        file->accessed = which & FS_SET_ACCESSED ? settings->accessed : file->changed;
    }
    if (which & (FS_SET_MODIFIED | FS_SET_MODIFIED_NOW)) {
        file->modified = which & FS_SET_MODIFIED ? settings->modified : file->changed;
    }
    return 0;
}

int permissions_apply_to_new(const struct fs_caller *caller, const struct fs_attributes *directory,
                             struct fs_attributes *file, const struct fs_settings *settings)
{
    bool inherits_group = (directory->mode & S_ISGID) != 0;
    bool is_device = file->type == FS_TYPE_BLOCK_DEVICE || file->type == FS_TYPE_CHARACTER_DEVICE;

    if (is_device && !is_root(caller)) {
        return -EPERM;
    }
    file->uid = caller->uid;
    file->gid = inherits_group ? directory->gid : caller->gid;
    file->mode = file->type == FS_TYPE_DIRECTORY ? S_IRWXU : S_IRUSR | S_IWUSR;

    int status = permissions_apply(caller, file, settings);
    if (file->type == FS_TYPE_SYMLINK) {
        file->mode = S_IRWXU | S_IRWXG | S_IRWXO;
    } else if (file->type == FS_TYPE_DIRECTORY && inherits_group) {
        file->mode |= S_ISGID;
    }
    return status;
}
