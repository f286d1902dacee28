// Checks a shard's inodes against the names that all shards have sent for them.
//
// Every link, removal and rename raises its inode's change count. So an inode whose count is still
// the one noted before any name was read has had the same names all along, and each came once.
#pragma once

#include "fs/shard/check/census.h"

int links_check(struct census *census);
