#include "kernel_glue/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

struct file_path file_path(const char *format, ...)
{
    struct file_path path;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

bool file_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

int file_read(const char *path, size_t limit_bytes, char **text, size_t *size, struct error *error)
{
    *text = NULL;
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return error_set_errno(error, -errno, "cannot read %s", path);
    }
    // Pages that the file does not reach are never touched.
    char *bytes = memory_allocate(limit_bytes + 1);
    size_t count = fread(bytes, 1, limit_bytes + 1, file);
    int status = 0;
    if (ferror(file) != 0) {
        status = error_set_errno(error, -errno, "cannot read %s", path);
    } else if (count > limit_bytes) {
        status = error_set(error, -EFBIG, "cannot read %s: it is larger than %zu bytes", path,
                           limit_bytes);
    }
    (void)fclose(file);
    if (status != 0) {
        free(bytes);
        return status;
    }
    bytes[count] = '\0';
    *text = memory_resize(bytes, count + 1, 1);
    if (size != NULL) {
        *size = count;
    }
    return 0;
}

int file_sync_parent(const char *path, struct error *error)
{
    struct file_path copy = file_path("%s", path);
    const char *parent = dirname(copy.text);
    int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        return error_set_errno(error, -errno, "cannot open %s", parent);
    }
    int status = fsync(directory) == 0 ? 0 : error_set_errno(error, -errno, "syncing %s", parent);
    close(directory);
    return status;
}

static bool write_all(int file, const uint8_t *bytes, size_t size)
{
    for (size_t written = 0; written < size;) {
        ssize_t count = write(file, bytes + written, size - written);
        if (count < 0) {
            return false;
        }
        written += count;
    }
    return true;
}

static int replace(const char *path, mode_t mode, const void *bytes, size_t size,
                   struct error *error)
{
    struct file_path temporary = file_path("%s.XXXXXX", path);
    int file = mkostemp(temporary.text, O_CLOEXEC);
    if (file < 0) {
        return error_set_errno(error, -errno, "cannot write %s", path);
    }
    int status = 0;
    if (!write_all(file, bytes, size) || fchmod(file, mode) != 0 || fsync(file) != 0 ||
        rename(temporary.text, path) != 0) {
        status = error_set_errno(error, -errno, "cannot write %s", path);
        unlink(temporary.text);
    }
    close(file);
    return status != 0 ? status : file_sync_parent(path, error);
}

int file_write_private(const char *path, const char *text, struct error *error)
{
    return replace(path, S_IRUSR | S_IWUSR, text, strlen(text), error);
}

int file_write_public(const char *path, const void *bytes, size_t size, struct error *error)
{
    return replace(path, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH, bytes, size, error);
}

int file_make_directories(const char *path, struct error *error)
{
    for (size_t end = 0; path[end] != '\0';) {
        end += 1 + strcspn(path + end + 1, "/");
        struct file_path part = file_path("%.*s", (int)end, path);
        if (mkdir(part.text, S_IRWXU) == 0) {
            int status = file_sync_parent(part.text, error);
            if (status != 0) {
                return status;
            }
        } else if (errno != EEXIST) {
            return error_set_errno(error, -errno, "cannot make the directory %s", part.text);
        }
    }
    return 0;
}
