// A drive that is a file or a kernel block device, for hosted nodes.
//
// Opening and I/O block the calling fiber, which must run on a reactor (kernel_glue/reactor.h).
#pragma once

#include "base/error.h"
#include "nvme/block.h"

// Durably makes a sparse file that only its owner can read, or fails with -EEXIST. It appears at
// its full size or not at all. This call needs no reactor.
int file_device_create(const char *path, uint64_t size_bytes, struct error *error);

// Opens and locks the drive. The lock of a process that was killed lasts until its last write has
// landed, so this waits a few seconds for the lock before it fails with -EBUSY.
int file_device_open(const char *path, struct block_device **device, struct error *error);

// No I/O may be in flight.
void file_device_close(struct block_device *device);
