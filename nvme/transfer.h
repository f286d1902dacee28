// What the two drivers share: turning one read or write into io_uring commands that a drive takes.
//
// Memory that is aligned to BLOCK_BYTES goes to the drive as it is, and only the rest is copied.
// The commands of a transfer run at once, and it returns only when all of them are over.
#pragma once

#include <sys/uio.h>

#include "kernel_glue/reactor.h"
#include "nvme/block.h"

struct transfer_command {
    bool write;
    uint64_t offset;
    size_t size;
    // Each is aligned to BLOCK_BYTES, in address and in size.
    const struct iovec *vectors;
    size_t vector_count;
};

// The start of a driver's own struct.
struct transfer_device {
    struct block_device device;
    size_t command_bytes_max; // a multiple of BLOCK_BYTES

    // Begins `call` with the command.
    void (*begin)(struct transfer_device *device, const struct transfer_command *command,
                  struct reactor_call *call);
    // Turns a completion's result into 0 or an errno. -EAGAIN repeats the command, a few times.
    int (*conclude)(struct transfer_device *device, const struct transfer_command *command,
                    int result);
};

extern const struct block_operations transfer_operations;

// Whether the range is whole blocks, within the drive.
bool transfer_fits(const struct block_device *device, uint64_t offset, size_t size);
