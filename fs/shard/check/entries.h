// A directory's entries, as a check sees them: each is stored by name and by cookie.
#pragma once

#include "fs/shard/check/census.h"

struct stored_entry {
    enum file_record record; // FILE_ENTRY or FILE_COOKIE
    struct fs_handle directory;
    uint64_t inode;
    enum fs_type type;
    uint64_t cookie;
    char name[FS_NAME_MAX + 1];
};

// Decodes a record of either kind, from its version on. A malformed one dooms the transaction.
bool entries_decode(struct operation *operation, struct bytes key, struct wire_reader *value,
                    struct stored_entry *entry);

// Checks that the record of the other kind says the same.
void entries_check(struct census *census, struct operation *operation,
                   const struct stored_entry *entry);

// Answers CHECK_MESSAGE_ENTRY, with inode 0 if the entry is gone or a plan may be changing it.
int entries_serve_lookup(struct operation *operation);
