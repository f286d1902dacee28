// File handles as clients hold them: the same on every node and across restarts.
//
// A handle carries the export that it was reached through, and a tag under the cluster's secret.
// So a client cannot make one up, nor carry one over to another export.
#pragma once

#include "base/hash.h"
#include "base/wire.h"
#include "fs/shard/types.h"

#define NFS_HANDLE_BYTES ((size_t)40)

struct nfs_handle {
    struct fs_handle file;
    uint64_t export_id;
    uint64_t export_root; // the inode at which ".." stops
};

// Writes XDR opaque data.
void nfs_handle_put(struct wire_writer *writer, const uint8_t secret[HASH_KEY_BYTES],
                    const struct nfs_handle *handle);

// Fails with -EBADF for bytes of another shape, and -ESTALE for a tag that is not this cluster's.
int nfs_handle_decode(struct wire_reader bytes, const uint8_t secret[HASH_KEY_BYTES],
                      struct nfs_handle *handle);
