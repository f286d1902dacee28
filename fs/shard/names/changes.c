#include "fs/shard/names/changes.h"

#include "fs/shard/data/trimmer.h"
#include "fs/shard/mutation.h"
#include "fs/shard/names/births.h"
#include "fs/shard/names/directory.h"
#include "fs/shard/names/permissions.h"

struct creation {
    char name[FS_NAME_MAX + 1];
    struct fs_creation file;
    char target[FS_SYMLINK_MAX + 1];
};

static int resize(struct operation *operation, struct inode *inode, uint64_t size)
{
    struct fs_attributes *attributes = &inode->attributes;

    int status = permissions_check_data(&operation->caller, attributes, FS_ACCESS_WRITE);
    if (status != 0 || size == attributes->size) {
        return status;
    }
    if (size < attributes->size) {
        trimmer_cut(operation, inode, size);
    } else {
        status = trimmer_check_growth(operation, inode, size);
    }
    attributes->size = size;
    attributes->modified = attributes->changed;
    permissions_note_write(&operation->caller, attributes);
    return status;
}

static int set_attributes(struct operation *operation, struct inode *inode, void *argument)
{
    const struct fs_settings *settings = argument;
    const struct fs_time *changed = &inode->attributes.changed;
    int status = 0;

    if ((settings->which & FS_SET_IF_UNCHANGED) &&
        (changed->seconds != settings->expected.seconds ||
         changed->nanoseconds != settings->expected.nanoseconds)) {
        return -ECANCELED;
    }
    if ((settings->which & ~(uint32_t)FS_SET_IF_UNCHANGED) == 0) {
        return 0;
    }
    inode_touch(inode);
    if (settings->which & FS_SET_SIZE) {
        status = resize(operation, inode, settings->size);
    }
    if (status == 0) {
        status = permissions_apply(&operation->caller, &inode->attributes, settings);
    }
    inode_store(operation, inode);
    return status;
}

int serve_set_attributes(struct operation *operation)
{
    struct fs_settings settings;

    codec_get_settings(&operation->rpc->arguments, &settings);
    return mutation_run(operation, set_attributes, &settings, NULL);
}

static int check_creation(struct operation *operation, const struct inode *directory,
                          const struct creation *creation)
{
    const struct fs_attributes *attributes = &directory->attributes;

    if (attributes->type != FS_TYPE_DIRECTORY) {
        return -ENOTDIR;
    }
    int status = permissions_check(&operation->caller, attributes, FS_ACCESS_EXECUTE);
    if (status != 0) {
        return status;
    }
    if (directory_is_dot(creation->name) ||
        directory_find(operation, directory, creation->name).inode != 0) {
        return -EEXIST;
    }
    status = permissions_check(&operation->caller, attributes, FS_ACCESS_WRITE);
    return status != 0 ? status : operation_check_space(operation);
}

static int describe(struct operation *operation, const struct inode *directory,
                    const struct creation *creation, struct inode *inode)
{
    const struct fs_settings *settings = &creation->file.settings;
    struct fs_attributes *attributes = &inode->attributes;

    inode->quota_domain = directory->quota_domain;
    switch (attributes->type) {
    case FS_TYPE_FILE:
        attributes->size = settings->which & FS_SET_SIZE ? settings->size : 0;
        break;
    case FS_TYPE_DIRECTORY:
        attributes->parent = directory->attributes.inode;
        break;
    case FS_TYPE_SYMLINK:
        attributes->size = strlen(creation->target);
        break;
    case FS_TYPE_BLOCK_DEVICE:
    case FS_TYPE_CHARACTER_DEVICE:
        attributes->device_major = creation->file.device_major;
        attributes->device_minor = creation->file.device_minor;
        break;
    case FS_TYPE_SOCKET:
    case FS_TYPE_FIFO:
        break;
    }
    if (attributes->size > FS_FILE_SIZE_MAX) {
        return -EFBIG;
    }
    return permissions_apply_to_new(&operation->caller, &directory->attributes, attributes,
                                    settings);
}

static int create(struct operation *operation, struct inode *directory, void *argument)
{
    const struct creation *creation = argument;
    uint64_t number = 0;

    int status = check_creation(operation, directory, creation);
    if (status == 0) {
        status = births_take_number(operation, &number);
    }
    if (status != 0) {
        return status;
    }
    struct inode inode = inode_new(number, creation->file.type);
    status = describe(operation, directory, creation, &inode);
    if (status != 0) {
        return status;
    }
    births_add(operation, &inode, creation->target);
    codec_put_attributes(&operation->rpc->results, &inode.attributes);
    return directory_add(operation, directory, creation->name, number, creation->file.type);
}

int serve_create(struct operation *operation)
{
    struct wire_reader *arguments = &operation->rpc->arguments;
    struct creation creation;

    int status = directory_get_name(arguments, creation.name);
    if (status != 0) {
        return status;
    }
    creation.file.type = codec_get_type(arguments);
    codec_get_settings(arguments, &creation.file.settings);
    creation.file.device_major = wire_get_u32(arguments);
    creation.file.device_minor = wire_get_u32(arguments);
    wire_get_string(arguments, creation.target, sizeof creation.target);

    if ((creation.file.type == FS_TYPE_SYMLINK) != (creation.target[0] != '\0')) {
        return -EINVAL;
    }
    return mutation_run(operation, create, &creation, NULL);
}
