#include "images/build/cpio.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

#define NEWC_MAGIC "070701"
#define NEWC_TRAILER "TRAILER!!!"
#define NEWC_ALIGNMENT 4
#define DIRECTORY_PERMISSIONS 0755

static void append_padded(struct cpio *archive, struct slice bytes)
{
    payload_append(&archive->bytes, bytes);
    size_t size = archive->bytes.size;
    payload_append_zeros(&archive->bytes, round_up(size, NEWC_ALIGNMENT) - size);
}

static void add_entry(struct cpio *archive, const char *name, uint32_t mode, struct slice contents)
{
    uint32_t name_size = strlen(name) + 1;
    // Inode, mode, owner, group, links, time, size, two pairs of device numbers, the name's size
    // and a checksum.
    const uint32_t fields[] = {
        ++archive->entry_count, mode, 0, 0, 1, 0, contents.size, 0, 0, 0, 0, name_size, 0,
    };
    char header[128] = NEWC_MAGIC;
    size_t length = strlen(header);
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        length += snprintf(header + length, sizeof header - length, "%08X", fields[i]);
    }
    payload_append(&archive->bytes, slice_copy(header, length));
    append_padded(archive, slice_copy(name, name_size));
    append_padded(archive, contents);
}

// The kernel makes no directory by itself.
static void add_directory(struct cpio *archive, const char *name, size_t length)
{
    for (size_t i = 0; i < archive->directory_count; i++) {
        const char *known = archive->directories[i];
        if (strncmp(known, name, length) == 0 && known[length] == '\0') {
            return;
        }
    }
    char *copy = memcpy(memory_zeroed(length + 1, 1), name, length);
    archive->directories =
        memory_grow(archive->directories, archive->directory_count, sizeof *archive->directories);
    archive->directories[archive->directory_count++] = copy;
    add_entry(archive, copy, S_IFDIR | DIRECTORY_PERMISSIONS, (struct slice){0});
}

void cpio_add(struct cpio *archive, const char *path, uint32_t permissions, struct slice contents)
{
    ASSERT(path[0] == '/');
    const char *name = path + 1;
    for (const char *slash = strchr(name, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        add_directory(archive, name, slash - name);
    }
    add_entry(archive, name, S_IFREG | permissions, contents);
}

struct slice cpio_finish(struct cpio *archive)
{
    add_entry(archive, NEWC_TRAILER, 0, (struct slice){0});
    struct slice whole = payload_flatten(&archive->bytes, 0, archive->bytes.size);
    payload_release(&archive->bytes);
    for (size_t i = 0; i < archive->directory_count; i++) {
        free(archive->directories[i]);
    }
    free(archive->directories);
    return whole;
}
