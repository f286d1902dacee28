// A drive that is an NVMe namespace, reached by passing commands through /dev/ngXnY.
//
// I/O blocks the calling fiber, which must run on a reactor whose ring has big entries
// (kernel_glue/reactor.h). Finding and opening block the whole thread, and need no reactor.
#pragma once

#include "base/error.h"
#include "nvme/block.h"

struct passthrough_path {
    char text[32]; // as in "/dev/ng0n1"
};

// Lists the namespaces that the kernel has found so far, in order of their numbers, and returns
// how many. The caller frees `*paths`. Controllers come up in the background after the module is
// loaded, so a caller that has just loaded it asks again until its drives are there.
int passthrough_find(struct passthrough_path **paths, struct error *error);

// Identifies and locks the namespace. One whose format cannot be used (blocks with metadata or
// over 4096 bytes, or zones) fails with -EMEDIUMTYPE and a message that says what to change.
int passthrough_open(const char *path, struct block_device **device, struct error *error);

// No I/O may be in flight.
void passthrough_close(struct block_device *device);
