// The one way to files. Every protocol is a thin translation over it.
//
// Each core has its own client, and any number of its fibers may call at once. Operations are
// linearizable across the cluster, and changes are on drives at full protection when they return.
// Calls ride through failover. After the client's patience has run out they fail with -ETIMEDOUT,
// and a change may then still take effect. A read or write of a range that tiny writes have cut
// into thousands of fragments is done in parts, each of which is atomic.
//
// Other errors are those of POSIX, with -ESTALE for a handle whose file is gone, and -EIO for data
// that is damaged beyond repair. Shards check permissions and names.
#pragma once

#include "base/buffer.h"
#include "fs/shard/types.h"

struct cluster_view;
struct ec;
struct fs_client;
struct fs_clients;
struct rpc;

// What the cores of a node share: where each one's client is.
struct fs_clients *fs_clients_create(uint32_t core_count);

// Call it on every core.
struct fs_client *fs_client_create(struct fs_clients *clients, struct rpc *rpc,
                                   struct cluster_view *view, struct ec *ec);

// Finds a file system's root directory, or fails with -ENOENT. It never blocks.
int fs_root(struct fs_client *client, const char *filesystem, struct fs_handle *root);

int fs_get_attributes(struct fs_client *client, struct fs_handle file,
                      struct fs_attributes *attributes);
int fs_set_attributes(struct fs_client *client, const struct fs_caller *caller,
                      struct fs_handle file, const struct fs_settings *settings,
                      struct fs_change *change);

// `granted` gets the enum fs_access bits that the file's permissions give the caller.
int fs_access(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
              uint32_t *granted, struct fs_attributes *attributes);

// "." and ".." are understood.
int fs_lookup(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
              const char *name, struct fs_attributes *found,
              struct fs_attributes *directory_attributes);

// Makes a file of any type. It fails with -EEXIST if the name is taken.
int fs_create(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
              const char *name, const struct fs_creation *creation, struct fs_attributes *created,
              struct fs_change *directory_change);

int fs_read_link(struct fs_client *client, struct fs_handle link, char target[FS_SYMLINK_MAX + 1],
                 struct fs_attributes *attributes);

int fs_link(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
            struct fs_handle directory, const char *name, struct fs_change *directory_change);

// Removes the name of anything but a directory, which gives -EISDIR.
int fs_unlink(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
              const char *name, struct fs_change *directory_change);
int fs_remove_directory(struct fs_client *client, const struct fs_caller *caller,
                        struct fs_handle directory, const char *name,
                        struct fs_change *directory_change);

// Atomic, also where it replaces `to_name`.
int fs_rename(struct fs_client *client, const struct fs_caller *caller, struct fs_handle from,
              const char *from_name, struct fs_handle to, const char *to_name,
              struct fs_change *from_change);

#define FS_LIST_MAX 200

struct fs_listing {
    struct fs_attributes directory;
    size_t count;
    bool at_end;
    struct fs_entry entries[FS_LIST_MAX];
};

// Lists up to `limit` entries whose cookies are above `after`, without "." and "..".
int fs_list(struct fs_client *client, const struct fs_caller *caller, struct fs_handle directory,
            uint64_t after, size_t limit, struct fs_listing *listing);

// Appends up to `size` bytes to `data`: fewer only at the end of the file.
int fs_read(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
            uint64_t offset, size_t size, struct payload *data, struct fs_attributes *attributes);

// Writes all of `data`, whose bytes must not change while anyone refers to them.
int fs_write(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
             uint64_t offset, struct slice data, struct fs_change *change);

// What the cluster can hold after erasure coding. It never blocks.
struct fs_space {
    uint64_t total_bytes;
    uint64_t free_bytes;
};

struct fs_space fs_space(struct fs_client *client);
