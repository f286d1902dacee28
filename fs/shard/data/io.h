// Requests that read and write file data.
//
// A layout lists the extents of a range, cut to it and in order. Each is its u64 offset, the
// extent, and unless it is inline, its segment.
#pragma once

#include "fs/shard/operation.h"

int serve_layout(struct operation *operation);
int serve_write(struct operation *operation);
int serve_reserve(struct operation *operation);
int serve_commit(struct operation *operation);
