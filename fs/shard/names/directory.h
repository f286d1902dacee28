// A directory's entries. Each is stored twice:
//
//   by name    for exact lookups, and for paging in byte order;
//   by cookie  for listings that resume, and for lookups in any letter case, since a cookie begins
//              with a hash of the folded name.
#pragma once

#include "fs/shard/names/inode.h"

// Folding 1 maps each character to its simple upper case in Unicode 16, and keeps bytes that are
// not UTF-8.
#define DIRECTORY_CASE_FOLDING 1

struct entry {
    uint64_t inode; // 0 if there is no such entry
    enum fs_type type;
    uint64_t cookie;
};

// Reads a name from a request. One that no entry could have gives -EINVAL, or -ENAMETOOLONG.
int directory_get_name(struct wire_reader *reader, char name[FS_NAME_MAX + 1]);

// Whether it is "." or "..", which are not stored.
bool directory_is_dot(const char *name);

struct entry directory_find(struct operation *operation, const struct inode *directory,
                            const char *name);

// These two update the directory's counts and times, and store it. The name must be free.
int directory_add(struct operation *operation, struct inode *directory, const char *name,
                  uint64_t inode, enum fs_type type);
void directory_remove(struct operation *operation, struct inode *directory, const char *name,
                      const struct entry *entry);

// Finds up to `limit` entries above the cookie `*after`, and moves that on. It may find fewer, even
// none, before the end. Returns whether it has reached the end.
bool directory_list(struct operation *operation, const struct inode *directory, uint64_t *after,
                    size_t limit, struct wire_writer *entries);
