// Requests that read inodes and directories. fs/shard/protocol.h gives their messages.
#pragma once

#include "fs/shard/names/directory.h"

int serve_get_attributes(struct operation *operation);
int serve_lookup(struct operation *operation);
int serve_list(struct operation *operation);
int serve_read_link(struct operation *operation);
int serve_peek(struct operation *operation);

// An inode and, if a name was given, that entry of it.
struct peek {
    struct fs_attributes attributes;
    struct entry entry;
};

// Reads from any shard, for planning a change. With a name, the inode must be a directory that the
// caller may search.
int query_peek(struct operation *operation, uint64_t inode, const char *name, struct peek *peek);
