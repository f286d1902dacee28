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

    CHECK_EQ(
        fs_create(core->client, &files_superuser, directory, name, &creation, &created, &change),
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

void twin_create(struct node_core *core, struct twin *twin, const char *name, uint64_t capacity)
{
    *twin = (struct twin){
        .file = files_create(core, files_root(core), name, FS_TYPE_FILE),
        .bytes = memory_zeroed(capacity, 1),
    };
}

int twin_write(struct node_core *core, struct twin *twin, uint64_t offset, size_t size)
{
    struct slice data = slice_allocate(size);
    struct fs_change change;

    random_secret(data.data, size);
    int status = fs_write(core->client, &files_superuser, twin->file, offset, data, &change);
    if (status == 0) {
        memcpy(twin->bytes + offset, data.data, size);
        twin->size = max_u64(twin->size, offset + size);
    }
    slice_release(&data);
    return status;
}

void twin_fill(struct node_core *core, struct twin *twin, uint64_t size)
{
    for (uint64_t offset = 0; offset < size; offset += FS_IO_MAX) {
        CHECK_EQ(twin_write(core, twin, offset, min_u64(FS_IO_MAX, size - offset)), 0);
    }
}

void twin_truncate(struct node_core *core, struct twin *twin, uint64_t size)
{
    files_truncate(core, twin->file, size);
    if (size < twin->size) {
        memset(twin->bytes + size, 0, twin->size - size);
    }
    twin->size = size;
}

void twin_check(struct node_core *core, void *argument)
{
    const struct twin *twin = argument;

    for (uint64_t offset = 0; offset <= twin->size; offset += FS_IO_MAX) {
        struct fs_attributes attributes;
        struct payload data = {0};

        CHECK_EQ(fs_read(core->client, &files_superuser, twin->file, offset, FS_IO_MAX, &data,
                         &attributes),
                 0);
        CHECK_EQ(attributes.size, twin->size);
        CHECK_EQ(data.size, min_u64(FS_IO_MAX, twin->size - offset));
        if (data.size > 0) {
            struct slice flat = payload_flatten(&data, 0, data.size);
            CHECK_BYTES(flat.data, twin->bytes + offset, flat.size);
            slice_release(&flat);
        }
        payload_release(&data);
    }
}
