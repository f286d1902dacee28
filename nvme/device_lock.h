// Opening a drive for this process alone.
#pragma once

#include "base/error.h"

// Opens `path` for reading and writing, with `flags` added, and returns the locked descriptor.
//
// The lock belongs to the open file, to which io_uring holds a reference for each request. So when
// a process is killed, its lock lasts exactly until its last write has landed, provided that all
// I/O uses this descriptor. This waits a few seconds for that, and then fails with -EBUSY. On a
// core it blocks the fiber, and elsewhere the thread.
int device_open_locked(const char *path, int flags, struct error *error);
