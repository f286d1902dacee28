#include "tests/sim/fs/files.h"

#include "base/memory.h"
#include "tests/support/test.h"

const struct fs_caller files_superuser = {0};

struct fs_handle files_root(struct node_core *core)
{
    struct fs_handle root;
    CHECK_EQ(fs_root(core->client, "default", &root), 0);
    return root;
}

struct fs_handle files_create(struct node_core *core, struct fs_handle directory, const char *name,
                              enum fs_type type)
{
    struct fs_creation creation = {.type = type};
    struct fs_attributes created;
    struct fs_change change;

    CHECK_EQ(fs_create(core->client, &files_superuser, directory, name, &creation, &created, &change),
             0);
    return (struct fs_handle){directory.filesystem, created.inode};
}

void files_unlink(struct node_core *core, struct fs_handle directory, const char *name)
{
    struct fs_change change;
    CHECK_EQ(fs_unlink(core->client, &files_superuser, directory, name, &change), 0);
}

void files_truncate(struct node_core *core, struct fs_handle file, uint64_t size)
{
    struct fs_settings settings = {.which = FS_SET_SIZE, .size = size};
    struct fs_change change;
    CHECK_EQ(fs_set_attributes(core->client, &files_superuser, file, &settings, &change), 0);
}

void mirror_create(struct node_core *core, struct mirror *mirror, const char *name,
                   uint64_t capacity)
{
    *mirror = (struct mirror){
        .file = files_create(core, files_root(core), name, FS_TYPE_FILE),
        .bytes = memory_zeroed(capacity, 1),
    };
}

int mirror_write(struct node_core *core, struct mirror *mirror, uint64_t offset, size_t size)
{
    struct slice data = slice_allocate(size);
    struct fs_change change;

    random_secret(data.data, size);
    int status = fs_write(core->client, &files_superuser, mirror->file, offset, data, &change);
    if (status == 0) {
        memcpy(mirror->bytes + offset, data.data, size);
        mirror->size = max_u64(mirror->size, offset + size);
    }
    slice_release(&data);
    return status;
}

void mirror_fill(struct node_core *core, struct mirror *mirror, uint64_t size)
{
    for (uint64_t offset = 0; offset < size; offset += FS_IO_MAX) {
        CHECK_EQ(mirror_write(core, mirror, offset, min_u64(FS_IO_MAX, size - offset)), 0);
    }
}

void mirror_truncate(struct node_core *core, struct mirror *mirror, uint64_t size)
{
    files_truncate(core, mirror->file, size);
    if (size < mirror->size) {
        memset(mirror->bytes + size, 0, mirror->size - size);
    }
    mirror->size = size;
}

void mirror_check(struct node_core *core, void *argument)
{
    const struct mirror *mirror = argument;

    for (uint64_t offset = 0; offset <= mirror->size; offset += FS_IO_MAX) {
        struct fs_attributes attributes;
        struct payload data = {0};

        CHECK_EQ(fs_read(core->client, &files_superuser, mirror->file, offset, FS_IO_MAX, &data,
                         &attributes),
                 0);
        CHECK_EQ(attributes.size, mirror->size);
        CHECK_EQ(data.size, min_u64(FS_IO_MAX, mirror->size - offset));
        if (data.size > 0) {
            struct slice flat = payload_flatten(&data, 0, data.size);
            CHECK_BYTES(flat.data, mirror->bytes + offset, flat.size);
            slice_release(&flat);
        }
        payload_release(&data);
    }
}
