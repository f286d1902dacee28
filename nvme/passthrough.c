#include "nvme/passthrough.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libnvme.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/memory.h"
#include "nvme/device_lock.h"
#include "nvme/transfer.h"

#define GENERIC_CLASS "/sys/class/nvme-generic"
#define GENERIC_PREFIX "ng"
#define SECTOR_SHIFT_MIN 9
#define SECTOR_SHIFT_MAX 12

// Linux drives every controller with pages of this size, and MDTS counts in pages at least as big.
#define CONTROLLER_PAGE_BYTES 4096
#define MDTS_USEFUL_MAX 16
#define COMMAND_SECTORS_MAX 65536 // the count in a command has 16 bits, and starts at 0

struct passthrough {
    struct transfer_device transfer;
    int file;
    uint32_t namespace_id;
    uint32_t sector_shift;
    bool has_volatile_cache;
    _Atomic uint64_t failures;
};

static struct passthrough *passthrough_of(struct block_device *device)
{
    return CONTAINER_OF(device, struct passthrough, transfer.device);
}

// ---- Commands

static void begin_command(struct transfer_device *device, const struct transfer_command *command,
                          struct reactor_call *call)
{
    const struct passthrough *drive = passthrough_of(&device->device);
    ASSERT(reactor_has_big_entries());
    uint64_t first_sector = command->offset >> drive->sector_shift;
    uint32_t sector_count = command->size >> drive->sector_shift;
    uint32_t control = command->write && drive->has_volatile_cache ? NVME_IO_FUA : 0;
    bool vectored = command->vector_count > 1;

    struct nvme_uring_cmd nvme = {
        .opcode = command->write ? nvme_cmd_write : nvme_cmd_read,
        .nsid = drive->namespace_id,
        .addr = vectored ? (uintptr_t)command->vectors : (uintptr_t)command->vectors[0].iov_base,
        .data_len = vectored ? command->vector_count : command->size,
        .cdw10 = (uint32_t)first_sector,
        .cdw11 = (uint32_t)(first_sector >> 32),
        .cdw12 = control << 16 | (sector_count - 1),
    };
    struct io_uring_sqe *sqe = reactor_call_begin_command(call);
    sqe->fd = drive->file;
    sqe->cmd_op = vectored ? NVME_URING_CMD_IO_VEC : NVME_URING_CMD_IO;
    // The command runs on into the second half of the big entry.
    memcpy((uint8_t *)sqe + offsetof(struct io_uring_sqe, cmd), &nvme, sizeof nvme);
}

// libnvme and the ring both give a negative errno or a positive NVMe status.
static const char *describe_failure(int result)
{
    return result < 0 ? strerror(-result) : nvme_status_to_string(result, false);
}

static int errno_of_status(int status)
{
    switch (status & ~(NVME_SC_DNR | NVME_SC_MORE | NVME_SC_CRD)) {
    case NVME_SC_INVALID_NS:
        return -ENODEV;
    case NVME_SC_CAP_EXCEEDED:
        return -ENOSPC;
    case NVME_SC_NS_WRITE_PROTECTED:
    case NVME_SCT_CMD_SPECIFIC << NVME_SCT_SHIFT | NVME_SC_READ_ONLY:
        return -EROFS;
    case NVME_SC_RESERVATION_CONFLICT:
    case NVME_SCT_MEDIA << NVME_SCT_SHIFT | NVME_SC_ACCESS_DENIED:
        return -EACCES;
    default:
        // The drive has already tried hard on a media error, and parity is the faster cure.
        if ((status & NVME_SC_DNR) != 0 || nvme_status_code_type(status) == NVME_SCT_MEDIA) {
            return -EIO;
        }
        return -EAGAIN;
    }
}

static int conclude_command(struct transfer_device *device, const struct transfer_command *command,
                            int result)
{
    if (result == 0) {
        return 0;
    }
    // Powers of two, so that a dead drive does not flood the log.
    uint64_t failures = atomic_fetch_add(&passthrough_of(&device->device)->failures, 1) + 1;
    if ((failures & (failures - 1)) == 0) {
        log_warning("%s: a %s at byte %" PRIu64 " failed (%" PRIu64 " so far): %s",
                    device->device.name, command->write ? "write" : "read", command->offset,
                    failures, describe_failure(result));
    }
    if (result > 0) {
        return errno_of_status(result);
    }
    // The kernel says EINTR for commands that a controller's reset cancelled. The range has been
    // checked, so EINVAL means that no path leads to the namespace, as during that reset.
    return result == -EINTR || result == -EINVAL ? -EAGAIN : result;
}

// ---- Identifying

// Identify data is padded with spaces, and comes from outside.
static void copy_text(char *into, size_t capacity, const char *field, size_t size)
{
    size = strnlen(field, size);
    while (size > 0 && field[size - 1] == ' ') {
        size--;
    }
    while (size > 0 && field[0] == ' ') {
        field++;
        size--;
    }
    snprintf(into, capacity, "%.*s", (int)size, field);
    for (char *letter = into; *letter != '\0'; letter++) {
        if (*letter < ' ' || *letter > '~') {
            *letter = '?';
        }
    }
}

static int check_format(struct passthrough *drive, const struct nvme_id_ns *namespace,
                        struct error *error)
{
    uint8_t index;
    nvme_id_ns_flbas_to_lbaf_inuse(namespace->flbas, &index);
    const struct nvme_lbaf *format = &namespace->lbaf[index];
    if (format->ms != 0) {
        return error_set(error, -EMEDIUMTYPE,
                         "its blocks carry %u bytes of metadata; format it with an LBA format that "
                         "has none",
                         le16toh(format->ms));
    }
    if (format->ds < SECTOR_SHIFT_MIN || format->ds > SECTOR_SHIFT_MAX) {
        return error_set(error, -EMEDIUMTYPE,
                         "its blocks have 2^%u bytes; format it with blocks of 512 to 4096 bytes",
                         format->ds);
    }
    struct block_device *device = &drive->transfer.device;
    drive->sector_shift = format->ds;
    device->sector_bytes = 1U << format->ds;
    device->size_bytes = (le64toh(namespace->nsze) << format->ds) / BLOCK_BYTES * BLOCK_BYTES;
    return 0;
}

static int identify(struct passthrough *drive, struct error *error)
{
    _Alignas(CONTROLLER_PAGE_BYTES) struct nvme_id_ctrl controller = {0};
    _Alignas(CONTROLLER_PAGE_BYTES) struct nvme_id_ns namespace = {0};
    if (nvme_get_nsid(drive->file, &drive->namespace_id) < 0) {
        return error_set_errno(error, -errno, "it is no NVMe namespace");
    }
    int result = nvme_identify_ctrl(drive->file, &controller);
    if (result == 0) {
        result = nvme_identify_ns(drive->file, drive->namespace_id, &namespace);
    }
    if (result != 0) {
        return error_set(error, -EIO, "Identify failed: %s",
                         describe_failure(result < 0 ? -errno : result));
    }

    struct block_device *device = &drive->transfer.device;
    copy_text(device->serial, sizeof device->serial, controller.sn, sizeof controller.sn);
    copy_text(device->model, sizeof device->model, controller.mn, sizeof controller.mn);
    drive->has_volatile_cache = (controller.vwc & NVME_CTRL_VWC_PRESENT) != 0;
    // An MDTS of 0 means no limit.
    uint32_t mdts =
        controller.mdts == 0 ? MDTS_USEFUL_MAX : min_u64(controller.mdts, MDTS_USEFUL_MAX);
    drive->transfer.command_bytes_max = (size_t)CONTROLLER_PAGE_BYTES << mdts;
    return check_format(drive, &namespace, error);
}

// ngXnY shares its request queue with the block device nvmeXnY, under which sysfs describes it.
static int read_queue_attribute(const char *generic_name, const char *attribute, char *text,
                                int capacity, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/block/nvme%s/queue/%s", generic_name + strlen(GENERIC_PREFIX),
             attribute);
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return error_set_errno(error, -errno, "cannot read %s", path);
    }
    bool found = fgets(text, capacity, file) != NULL;
    fclose(file);
    return found ? 0 : error_set(error, -EIO, "%s is empty", path);
}

// The kernel refuses a passthrough command past its own limits instead of splitting it.
static int apply_kernel_limits(struct passthrough *drive, const char *name, struct error *error)
{
    char zoned[32] = "";
    char kib[32] = "";
    char segments[32] = "";
    int result = read_queue_attribute(name, "zoned", zoned, sizeof zoned, error);
    if (result == 0) {
        result = read_queue_attribute(name, "max_hw_sectors_kb", kib, sizeof kib, error);
    }
    if (result == 0) {
        result = read_queue_attribute(name, "max_segments", segments, sizeof segments, error);
    }
    if (result < 0) {
        return result;
    }
    if (strcmp(zoned, "none\n") != 0) {
        return error_set(error, -EMEDIUMTYPE, "it is zoned; Weft needs a conventional namespace");
    }

    // At worst, each page is a segment of its own.
    uint64_t limit =
        min_u64(strtoull(kib, NULL, 10) * KIB, strtoull(segments, NULL, 10) * BLOCK_BYTES);
    limit = min_u64(limit, (uint64_t)COMMAND_SECTORS_MAX << drive->sector_shift);
    limit = min_u64(limit, drive->transfer.command_bytes_max);
    drive->transfer.command_bytes_max = max_u64(limit / BLOCK_BYTES, 1) * BLOCK_BYTES;
    return 0;
}

static bool is_generic_name(const char *name)
{
    return fnmatch(GENERIC_PREFIX "[0-9]*n[0-9]*", name, 0) == 0;
}

// Asks sysfs, since the path may be a link, or a node under another name.
static int describe(struct passthrough *drive, struct error *error)
{
    struct stat status;
    char link[64];
    char target[PATH_MAX] = "";
    if (fstat(drive->file, &status) < 0) {
        return error_set_errno(error, -errno, "cannot examine it");
    }
    snprintf(link, sizeof link, "/sys/dev/char/%u:%u", major(status.st_rdev),
             minor(status.st_rdev));
    bool listed = S_ISCHR(status.st_mode) && readlink(link, target, sizeof target - 1) > 0;
    const char *slash = strrchr(target, '/');
    if (!listed || slash == NULL || !is_generic_name(slash + 1)) {
        return error_set(error, -ENODEV, "it is no NVMe generic device, such as /dev/ng0n1");
    }
    int result = identify(drive, error);
    return result < 0 ? result : apply_kernel_limits(drive, slash + 1, error);
}

int passthrough_open(const char *path, struct block_device **device, struct error *error)
{
    int file = device_open_locked(path, O_NOCTTY, error);
    if (file < 0) {
        return file;
    }
    struct passthrough *drive = MEMORY_NEW(struct passthrough);
    drive->file = file;
    drive->transfer.begin = begin_command;
    drive->transfer.conclude = conclude_command;
    struct block_device *opened = &drive->transfer.device;
    opened->operations = &transfer_operations;
    snprintf(opened->name, sizeof opened->name, "%s", path);

    int result = describe(drive, error);
    if (result < 0) {
        passthrough_close(opened);
        return error_prefix(error, result, "cannot use %s", path);
    }
    *device = opened;
    return 0;
}

void passthrough_close(struct block_device *device)
{
    struct passthrough *drive = passthrough_of(device);
    close(drive->file);
    free(drive);
}

// ---- Finding

static int is_generic_entry(const struct dirent *entry)
{
    return is_generic_name(entry->d_name);
}

int passthrough_find(struct passthrough_path **paths, struct error *error)
{
    *paths = NULL;
    struct dirent **entries;
    int count = scandir(GENERIC_CLASS, &entries, is_generic_entry, versionsort);
    if (count < 0) {
        // The class appears with the module.
        return errno == ENOENT ? 0 : error_set_errno(error, -errno, "cannot list " GENERIC_CLASS);
    }
    *paths = memory_zeroed(count + 1, sizeof **paths);
    for (int i = 0; i < count; i++) {
        snprintf((*paths)[i].text, sizeof(*paths)[i].text, "/dev/%.26s", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return count;
}
