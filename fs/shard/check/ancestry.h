// Finds loops of directories. Where each has one name, and it is in its parent, nothing else can
// keep one from the root.
//
// Each directory has a rank, a hash of its number, and walks up only until it meets a lower one.
// So the lowest of a loop comes back to itself, and the mean walk grows with the logarithm of the
// depth.
#pragma once

#include "fs/shard/check/census.h"

int ancestry_check(struct census *census, struct fs_handle directory);

// Answers CHECK_MESSAGE_PARENT, with parent 0 if the directory is gone or locked.
int ancestry_serve_parent(struct operation *operation);
