#include "nvme/file_device.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "nvme/device_lock.h"
#include "nvme/transfer.h"

#define FILE_SECTOR_BYTES 512
#define COMMAND_BYTES_MAX (256 * MIB)
#define MEMORY_VECTORS 64

struct file_device {
    struct transfer_device transfer;
    int file;
};

static struct file_device *file_device_of(struct block_device *device)
{
    return CONTAINER_OF(device, struct file_device, transfer.device);
}

// A write stops short when the file system is full, and a read when the file has been cut.
static int judge_length(ssize_t done, size_t size, bool write)
{
    if ((size_t)done == size) {
        return 0;
    }
    return write ? -ENOSPC : -EIO;
}

// ---- On storage, through io_uring

static void begin_command(struct transfer_device *device, const struct transfer_command *command,
                          struct reactor_call *call)
{
    int file = file_device_of(&device->device)->file;
    struct io_uring_sqe *sqe = reactor_call_begin(call);
    if (command->write) {
        io_uring_prep_writev(sqe, file, command->vectors, command->vector_count, command->offset);
    } else {
        io_uring_prep_readv(sqe, file, command->vectors, command->vector_count, command->offset);
    }
}

static int conclude_command(struct transfer_device *device, const struct transfer_command *command,
                            int result)
{
    if (result >= 0) {
        return judge_length(result, command->size, command->write);
    }
    // A network file system's errors must not pass for the chunk store's own answers.
    if (result == -ESTALE || result == -ENOENT) {
        return -EIO;
    }
    return result == -EINTR ? -EAGAIN : result;
}

// ---- In memory, where io_uring would hand each request to a thread at more than the copy's cost

static int read_memory(struct block_device *device, uint64_t offset, struct slice into)
{
    if (!transfer_fits(device, offset, into.size)) {
        return -EINVAL;
    }
    ssize_t done = pread(file_device_of(device)->file, into.data, into.size, (off_t)offset);
    return done < 0 ? -errno : judge_length(done, into.size, false);
}

static int write_memory(struct block_device *device, uint64_t offset, const struct payload *payload)
{
    if (!transfer_fits(device, offset, payload->size)) {
        return -EINVAL;
    }
    const struct slice *slices = payload_slices(payload);
    int result = 0;
    for (size_t first = 0; first < payload->count && result == 0; first += MEMORY_VECTORS) {
        struct iovec vectors[MEMORY_VECTORS];
        size_t count = min_u64(payload->count - first, MEMORY_VECTORS);
        size_t size = 0;
        for (size_t i = 0; i < count; i++) {
            vectors[i] = (struct iovec){slices[first + i].data, slices[first + i].size};
            size += vectors[i].iov_len;
        }
        ssize_t done = pwritev(file_device_of(device)->file, vectors, (int)count, (off_t)offset);
        result = done < 0 ? -errno : judge_length(done, size, true);
        offset += size;
    }
    return result;
}

static const struct block_operations memory_operations = {.read = read_memory,
                                                          .write = write_memory};

// ---- Opening

static int measure(struct file_device *opened, const char *path, struct error *error)
{
    struct block_device *device = &opened->transfer.device;
    struct stat status;
    struct statfs filesystem;
    off_t size_bytes = lseek(opened->file, 0, SEEK_END);
    if (fstat(opened->file, &status) < 0 || fstatfs(opened->file, &filesystem) < 0) {
        return error_set_errno(error, -errno, "cannot examine %s", path);
    }
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
        return error_set(error, -ENOTBLK, "cannot open %s: a drive is a file or a block device",
                         path);
    }
    int sector_bytes = FILE_SECTOR_BYTES;
    if (size_bytes < 0 ||
        (S_ISBLK(status.st_mode) && ioctl(opened->file, BLKSSZGET, &sector_bytes) < 0)) {
        return error_set_errno(error, -errno, "cannot measure %s", path);
    }
    if ((size_t)sector_bytes > BLOCK_BYTES) {
        return error_set(error, -EMEDIUMTYPE,
                         "cannot open %s: its sectors have %d bytes, and Weft needs at most %zu",
                         path, sector_bytes, BLOCK_BYTES);
    }

    bool in_memory = S_ISREG(status.st_mode) &&
                     (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC);
    device->operations = in_memory ? &memory_operations : &transfer_operations;
    device->size_bytes = (uint64_t)size_bytes / BLOCK_BYTES * BLOCK_BYTES;
    device->sector_bytes = sector_bytes;
    snprintf(device->name, sizeof device->name, "%s", path);
    snprintf(device->model, sizeof device->model,
             S_ISREG(status.st_mode) ? "file" : "block device");
    return 0;
}

static int prepare_for_storage(int file, const char *path, struct error *error)
{
    // A file system without direct I/O says EINVAL. O_DSYNC keeps writes durable there too.
    if (fcntl(file, F_SETFL, O_DIRECT) < 0 && errno != EINVAL) {
        return error_set_errno(error, -errno, "cannot use direct I/O on %s", path);
    }
    // A killed process may have left a write that can be read, but was not yet flushed.
    if (fdatasync(file) < 0) {
        return error_set_errno(error, -errno, "cannot flush %s", path);
    }
    return 0;
}

int file_device_open(const char *path, struct block_device **device, struct error *error)
{
    int file = device_open_locked(path, O_DSYNC | O_NOCTTY, error);
    if (file < 0) {
        return file;
    }
    struct file_device *opened = MEMORY_NEW(struct file_device);
    opened->file = file;
    opened->transfer.command_bytes_max = COMMAND_BYTES_MAX;
    opened->transfer.begin = begin_command;
    opened->transfer.conclude = conclude_command;

    int result = measure(opened, path, error);
    if (result == 0 && opened->transfer.device.operations == &transfer_operations) {
        result = prepare_for_storage(file, path, error);
    }
    if (result < 0) {
        file_device_close(&opened->transfer.device);
        return result;
    }
    *device = &opened->transfer.device;
    return 0;
}

void file_device_close(struct block_device *device)
{
    struct file_device *opened = file_device_of(device);
    close(opened->file);
    free(opened);
}

// Changes `path`.
static int flush_folder_of(char *path)
{
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return -errno;
    }
    int result = fsync(folder) < 0 ? -errno : 0;
    close(folder);
    return result;
}

static int create_file(const char *path, uint64_t size_bytes)
{
    char draft[PATH_MAX];
    if ((size_t)snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= sizeof draft) {
        return -ENAMETOOLONG;
    }
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) {
        return -errno;
    }
    bool made =
        ftruncate(file, (off_t)size_bytes) == 0 && fsync(file) == 0 && link(draft, path) == 0;
    int result = made ? 0 : -errno;
    unlink(draft);
    close(file);
    return result < 0 ? result : flush_folder_of(draft);
}

int file_device_create(const char *path, uint64_t size_bytes, struct error *error)
{
    int result = create_file(path, size_bytes);
    return result < 0 ? error_set_errno(error, result, "cannot create the drive %s", path) : 0;
}
