// Block I/O: the interface that NVMe passthrough, files and the simulator each implement.
//
// Any core of the node may call, and the calling fiber blocks. Offsets and sizes are multiples of
// BLOCK_BYTES; memory may have any alignment. Failures are negative errnos.
#pragma once

#include "base/buffer.h"

struct block_device;

struct block_operations {
    int (*read)(struct block_device *device, uint64_t offset, struct slice into);
    // Durable when it returns 0. After a failure or a power cut, each sector of the range may hold
    // old bytes, new bytes or garbage.
    int (*write)(struct block_device *device, uint64_t offset, const struct payload *payload);
};

struct block_device {
    const struct block_operations *operations;
    uint64_t size_bytes;
    uint32_t sector_bytes; // the logical block size, which the GPT counts in
    char name[128];        // where it is attached, for messages
    char serial[32];
    char model[48];
};

static inline int block_read(struct block_device *device, uint64_t offset, struct slice into)
{
    return device->operations->read(device, offset, into);
}

static inline int block_write(struct block_device *device, uint64_t offset,
                              const struct payload *payload)
{
    return device->operations->write(device, offset, payload);
}

static inline int block_write_slice(struct block_device *device, uint64_t offset,
                                    struct slice bytes)
{
    // The payload borrows the caller's reference.
    struct payload payload = {.size = bytes.size, .count = 1, .few = {bytes}};
    return block_write(device, offset, &payload);
}
