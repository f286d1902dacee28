// What an operation that succeeds does to the model.
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "tests/sim/model/rules.h"

static struct model_file *file_of(struct model *model, uint64_t inode)
{
    const struct model_file *file = model_file(model, inode);
    ASSERT(file != NULL);
    return &model->files[file - model->files];
}

static void touch(struct model_file *file)
{
    file->age = MODEL_AGE_RECENT;
    file->modified = (struct fs_time){0};
}

static void apply_settings(struct model_file *file, const struct fs_caller *caller,
                           const struct fs_settings *settings)
{
    if (settings->which & FS_SET_UID) {
        file->uid = settings->uid;
    }
    if (settings->which & FS_SET_GID) {
        file->gid = settings->gid;
    }
    if (settings->which & FS_SET_MODE) {
        bool may_set_group_id = caller->uid == 0 || is_in_group(caller, file->gid);
        file->mode = settings->mode & ~(may_set_group_id ? 0 : S_ISGID);
    }
    if (settings->which & FS_SET_SIZE) {
        if (settings->size != file->size) {
            file->has_shrunk = settings->size < file->size;
            touch(file);
        } else if (file->age == MODEL_AGE_AS_SET) {
            file->age = MODEL_AGE_EITHER;
        }
        file->size = settings->size;
        file->content = content_truncate(file->content, settings->size);
    }
    if (settings->which & FS_SET_MODIFIED_NOW) {
        touch(file);
    }
    if (settings->which & FS_SET_MODIFIED) {
        file->age = MODEL_AGE_AS_SET;
        file->modified = settings->modified;
    }
}

static void write_data(struct model_file *file, const struct operation *operation)
{
    if (operation->size > 0) {
        file->content =
            content_write(file->content, operation->offset, operation->size, operation->pattern);
        file->has_shrunk &= operation->offset + operation->size <= file->size;
        file->size = max_u64(file->size, operation->offset + operation->size);
        touch(file);
    }
}

static void add_name(struct model *model, uint64_t directory, const char *name, uint64_t inode)
{
    ASSERT(model->entry_count < MODEL_ENTRIES_MAX);
    uint64_t hash = hash_mix(hash_mix(directory) + hash_crc32c(0, name, strlen(name)));
    model->entries[model->entry_count++] =
        (struct model_entry){directory, name, inode, hash_mix(hash + inode)};
    struct model_file *file = file_of(model, inode);
    file->links++;
    if (file->type == FS_TYPE_DIRECTORY) {
        file->parent = directory;
        file_of(model, directory)->links++;
    }
    touch(file_of(model, directory));
}

// Leaves the file, even if it has no other name.
static struct model_file *take_name(struct model *model, uint64_t directory, const char *name)
{
    struct model_entry *entry = model->entries;
    while (entry->directory != directory || strcmp(entry->name, name) != 0) {
        entry++;
    }
    struct model_file *file = file_of(model, entry->inode);
    *entry = model->entries[--model->entry_count];
    file->links--;
    if (file->type == FS_TYPE_DIRECTORY) {
        file_of(model, directory)->links--;
    }
    touch(file_of(model, directory));
    return file;
}

static void remove_name(struct model *model, uint64_t directory, const char *name)
{
    struct model_file *file = take_name(model, directory, name);
    if (file->links == 0 || file->type == FS_TYPE_DIRECTORY) {
        content_release(file->content);
        *file = model->files[--model->file_count];
    }
}

static void create(struct model *model, const struct operation *operation)
{
    const struct fs_creation *creation = &operation->creation;
    const struct model_file *directory = file_of(model, operation->directory);
    bool inherits = (directory->mode & S_ISGID) != 0;
    ASSERT(model->file_count < MODEL_FILES_MAX);
    struct model_file *file = &model->files[model->file_count++];
    *file = (struct model_file){
        .inode = operation->result.attributes.inode,
        .type = creation->type,
        .uid = operation->caller->uid,
        .gid = inherits ? directory->gid : operation->caller->gid,
        .device_major = creation->device_major,
        .device_minor = creation->device_minor,
        .target = creation->target,
        .size = creation->target != NULL ? strlen(creation->target) : 0,
    };
    apply_settings(file, operation->caller, &creation->settings);
    if (file->type == FS_TYPE_DIRECTORY) {
        file->links = 1; // its "."
        file->mode |= inherits ? S_ISGID : 0;
    }
    add_name(model, operation->directory, operation->name, file->inode);
}

static void rename_file(struct model *model, const struct operation *operation)
{
    const struct model_file *replaced =
        model_lookup(model, operation->to_directory, operation->to_name);
    if (replaced == model_lookup(model, operation->directory, operation->name)) {
        return;
    }
    if (replaced != NULL) {
        remove_name(model, operation->to_directory, operation->to_name);
    }
    uint64_t inode = take_name(model, operation->directory, operation->name)->inode;
    add_name(model, operation->to_directory, operation->to_name, inode);
}

void apply_change(struct model *model, const struct operation *operation)
{
    switch (operation->kind) {
    case OPERATION_WRITE:
        write_data(file_of(model, operation->file), operation);
        break;
    case OPERATION_SET_ATTRIBUTES:
        apply_settings(file_of(model, operation->file), operation->caller, &operation->settings);
        break;
    case OPERATION_CREATE:
        create(model, operation);
        break;
    case OPERATION_LINK:
        add_name(model, operation->directory, operation->name, operation->file);
        break;
    case OPERATION_RENAME:
        rename_file(model, operation);
        break;
    default:
        remove_name(model, operation->directory, operation->name);
        break;
    }
}
