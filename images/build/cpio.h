// An initramfs: a cpio archive in the "newc" format. Owners and times are all 0, so that its bytes
// depend only on what is added, and in which order.
#pragma once

#include "base/buffer.h"

// Ready for use when zeroed.
struct cpio {
    struct payload bytes;
    uint32_t entry_count;
    char **directories;
    size_t directory_count;
};

// Adds a file, and the directories above it. `path` starts with "/". Takes over the slice.
void cpio_add(struct cpio *archive, const char *path, uint32_t permissions, struct slice contents);

// Returns the archive, and frees the rest.
struct slice cpio_finish(struct cpio *archive);
