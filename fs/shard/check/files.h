// Checks the records of each inode against each other: its entries, its extents, its link target.
#pragma once

#include "fs/shard/check/census.h"

// It also notes every inode, for links_check().
int files_check(struct census *census);
