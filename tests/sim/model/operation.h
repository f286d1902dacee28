// One call of fs/client/client.h as a record: what was asked, when, and what came back.
#pragma once

#include "fs/client/client.h"

enum operation_kind {
    OPERATION_GET_ATTRIBUTES,
    OPERATION_ACCESS,
    OPERATION_LOOKUP,
    OPERATION_READ_LINK,
    OPERATION_LIST,
    OPERATION_READ,
    // Those from here on are changes.
    OPERATION_WRITE,
    OPERATION_SET_ATTRIBUTES,
    OPERATION_CREATE,
    OPERATION_LINK,
    OPERATION_UNLINK,
    OPERATION_REMOVE_DIRECTORY,
    OPERATION_RENAME,
    OPERATION_KIND_COUNT,
};

struct result {
    int status;
    // Of the file that was read, changed, found or made, or else of the directory.
    struct fs_attributes attributes;
    bool is_replayed; // a retry found it done, so the attributes may be from later
    uint64_t size_before;
    uint32_t granted;
    struct slice data; // what was read, or a link's target
    struct fs_entry *entries;
    size_t entry_count;
    bool at_end;
};

// Strings outlive the run. Fields that a kind does not use are zero.
struct operation {
    enum operation_kind kind;
    const struct fs_caller *caller;
    uint64_t file;
    uint64_t directory;
    const char *name;
    uint64_t to_directory;
    const char *to_name;
    uint64_t offset;  // or the cookie to list after
    size_t size;      // or the most entries to list
    uint32_t pattern; // of a write: see content.h
    struct fs_settings settings;
    bool guard_is_current; // whether FS_SET_IF_UNCHANGED must let it pass
    struct fs_creation creation;

    // On a counter that ticks at every start and end.
    uint64_t started;
    uint64_t ended;
    struct result result;
};

static inline bool operation_is_change(const struct operation *operation)
{
    return operation->kind >= OPERATION_WRITE;
}

#define OPERATION_TEXT_BYTES 256

struct operation_text {
    char text[OPERATION_TEXT_BYTES];
};

// Includes the result if the operation has ended.
struct operation_text operation_describe(const struct operation *operation);

void result_release(struct result *result);
