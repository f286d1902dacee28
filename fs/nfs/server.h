// The NFS server: NFSv3, MOUNT and the port mapper, as a thin translation over fs/client.
//
// Every core runs a server of its own. They share nothing, and keep no state that a client relies
// on. docs/nfs.md describes what clients see.
#pragma once

#include "base/error.h"
#include "config/config.h"
#include "net/network.h"

struct cluster_view;
struct fs_client;

struct nfs_server_options {
    struct network *network;
    struct fs_client *client;
    struct cluster_view *view;
    uint32_t ip;           // the node's address, in host byte order
    uint64_t memory_bytes; // for this core's connections and calls; 0 for the highest limits
    // Any may be the same, and 0 leaves one closed. Every open port answers all three programs on
    // TCP. The ports of MOUNT and the port mapper answer those two on UDP as well.
    uint16_t nfs_port;
    uint16_t mount_port;
    uint16_t portmap_port;
    // Not copied: they must last as long as the core.
    const struct config_export *exports;
    size_t export_count;
};

// Opens the ports on the current core, and serves them for the life of the node. Call it in a
// fiber, once the view's map is that of a formed cluster. It does not wait for shards.
int nfs_server_start(const struct nfs_server_options *options, struct error *error);
