// Link, remove and rename: the changes to names that reach other inodes, and so other shards.
#pragma once

#include "fs/shard/operation.h"

int serve_link(struct operation *operation);
int serve_remove(struct operation *operation);
int serve_rename(struct operation *operation);
