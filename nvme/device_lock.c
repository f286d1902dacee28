#include "nvme/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/core.h"

#define PATIENCE (5 * SECOND)
#define RETRY_INTERVAL (5 * MILLISECOND)

static int try_open(const char *path, int flags)
{
    // Without O_CREAT, O_EXCL refuses a block device that is mounted, and means nothing otherwise.
    int file = open(path, O_RDWR | O_EXCL | O_CLOEXEC | flags);
    if (file < 0) {
        return -errno;
    }
    if (flock(file, LOCK_EX | LOCK_NB) < 0) {
        int result = errno == EWOULDBLOCK ? -EBUSY : -errno;
        close(file);
        return result;
    }
    return file;
}

int device_open_locked(const char *path, int flags, struct error *error)
{
    int file = try_open(path, flags);
    for (uint64_t waited = 0; file == -EBUSY && waited < PATIENCE; waited += RETRY_INTERVAL) {
        if (core_current() != NULL) {
            fiber_sleep(RETRY_INTERVAL);
        } else {
            usleep(RETRY_INTERVAL / MICROSECOND);
        }
        file = try_open(path, flags);
    }
    if (file == -EBUSY) {
        return error_set(error, file,
                         "cannot open %s: another process is using it, or it is mounted", path);
    }
    return file < 0 ? error_set_errno(error, file, "cannot open %s", path) : file;
}
