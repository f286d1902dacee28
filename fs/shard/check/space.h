// Checks extents against the records of their segments, and those records against each other.
#pragma once

#include "fs/shard/check/census.h"
#include "fs/shard/data/extent.h"

// For an extent of the operation's file that is not inline.
void space_check_extent(struct census *census, struct operation *operation,
                        const struct extent *extent);

// Segments, their stripes and the use index.
int space_check(struct census *census);
