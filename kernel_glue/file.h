// Small files as a whole. These calls block the thread, so they belong to commands and start-up.
#pragma once

#include <limits.h>

#include "base/error.h"

// Returned by value. One that had to be cut is still too long for the kernel, which refuses it.
struct file_path {
    char text[PATH_MAX + 1];
};

struct file_path file_path(const char *format, ...) PRINTF_LIKE(1, 2);

bool file_exists(const char *path);

// Reads a file or a pipe, and adds a NUL that `size` does not count. The caller frees `*text`.
// Gives -EFBIG past `limit_bytes`. `size` may be NULL.
int file_read(const char *path, size_t limit_bytes, char **text, size_t *size, struct error *error);

// Durably replaces the file with one that only its owner can read: wholly, or not at all.
int file_write_private(const char *path, const char *text, struct error *error);

// The same for bytes that anyone may read.
int file_write_public(const char *path, const void *bytes, size_t size, struct error *error);

// Makes the directory and its missing parents, for their owner alone.
int file_make_directories(const char *path, struct error *error);

// Makes the directory's entry for `path` durable.
int file_sync_parent(const char *path, struct error *error);
