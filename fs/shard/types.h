// The values that describe files, shared by shards, the client and the protocols.
#pragma once

#include "base/common.h"

#define FS_NAME_MAX 255
#define FS_SYMLINK_MAX 4095
#define FS_LINK_MAX 1000000000
#define FS_GROUPS_MAX 32
#define FS_FILE_SIZE_MAX ((uint64_t)INT64_MAX)
#define FS_IO_MAX (1 * MIB) // of one read or write
#define FS_IO_BLOCKS (FS_IO_MAX / BLOCK_BYTES)
#define FS_ROOT_INODE 1

// Names a file on every node and for ever: inode numbers are never reused.
struct fs_handle {
    uint32_t filesystem;
    uint64_t inode;
};

enum fs_type {
    FS_TYPE_FILE = 1,
    FS_TYPE_DIRECTORY,
    FS_TYPE_SYMLINK,
    FS_TYPE_BLOCK_DEVICE,
    FS_TYPE_CHARACTER_DEVICE,
    FS_TYPE_SOCKET,
    FS_TYPE_FIFO,
};

struct fs_time {
    int64_t seconds;
    uint32_t nanoseconds;
};

struct fs_attributes {
    uint64_t inode;
    enum fs_type type;
    uint32_t mode; // the twelve permission bits
    uint32_t links;
    uint32_t uid;
    uint32_t gid;
    uint32_t device_major;
    uint32_t device_minor;
    uint64_t size;
    uint64_t used_bytes; // holes do not count
    uint64_t change;     // rises with every change
    uint64_t parent;     // of a directory; the root is its own
    struct fs_time accessed;
    struct fs_time modified;
    struct fs_time changed;
    struct fs_time born;
};

// A file before and after one change, with nothing in between. `has_before` is false if the change
// was a retry that had already taken effect. If the file has gone since then, `after` is blank, and
// its change count is 0.
struct fs_change {
    bool has_before;
    uint64_t size_before;
    struct fs_time modified_before;
    struct fs_time changed_before;
    struct fs_attributes after;
};

// Identifies a change, so that its retries take effect once. A shard remembers the last sequence of
// each (session, slot) for at least two minutes, and refuses lower ones.
struct fs_retry {
    uint64_t session;
    uint64_t slot;
    uint64_t sequence;
};

struct fs_caller {
    uint32_t uid;
    uint32_t gid;
    uint32_t group_count;
    uint32_t groups[FS_GROUPS_MAX];
    // For protocols with no open: the owner may read and write whatever the mode says, and who may
    // execute may read.
    bool stateless;
    // From the protocol's identifiers. With session 0, the client uses a session of its own.
    struct fs_retry retry;
};

enum fs_access {
    FS_ACCESS_EXECUTE = 1,
    FS_ACCESS_WRITE = 2,
    FS_ACCESS_READ = 4,
};

enum fs_set {
    FS_SET_MODE = 1 << 0,
    FS_SET_UID = 1 << 1,
    FS_SET_GID = 1 << 2,
    FS_SET_SIZE = 1 << 3,
    FS_SET_ACCESSED = 1 << 4,
    FS_SET_ACCESSED_NOW = 1 << 5,
    FS_SET_MODIFIED = 1 << 6,
    FS_SET_MODIFIED_NOW = 1 << 7,
    FS_SET_IF_UNCHANGED = 1 << 8, // fail with -ECANCELED unless the change time is `expected`
};

struct fs_settings {
    uint32_t which; // of enum fs_set
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    uint64_t size;
    struct fs_time accessed;
    struct fs_time modified;
    struct fs_time expected;
};

struct fs_creation {
    enum fs_type type;
    struct fs_settings settings;
    uint32_t device_major;
    uint32_t device_minor;
    const char *target; // of a symbolic link
};

// Cookies order a directory, and stay valid whatever is added or removed. They are below 2^63, and
// those below FS_COOKIE_FIRST are left to the protocols.
#define FS_COOKIE_FIRST 16

struct fs_entry {
    uint64_t cookie;
    uint64_t inode;
    enum fs_type type;
    char name[FS_NAME_MAX + 1];
};
