// The wiring of a node, the same in every world.
//
// The world supplies cores, a network for each, opened drives and an authenticator. This starts the
// node's state, chunk stores and cluster member, and on every core RPC, the chunk service, erasure
// coding, the shard host, the file client and NFS. It knows nothing of TLS, HTTP or config files.
//
// Call both functions in a fiber on core 0. Nodes are crash-only: there is no stop, and after a
// failed start the only way on is a new process.
#pragma once

#include "base/core.h"
#include "base/error.h"
#include "cluster/map.h"
#include "config/config.h"
#include "net/rpc.h"
#include "nvme/drive.h"

// Makes the devices the drives that `map`, from formation_build(), gives `node`, and stores the map
// on them. They may come in any order, and `drives` gets them opened in that order.
//
// It writes nothing unless each device is blank or was claimed by an earlier call like this one, so
// it can be repeated after an interruption. Never call it with blank devices for a node that has
// run: the node would vote again as if it had never voted.
int node_claim(struct block_device *const *devices, uint32_t device_count,
               const struct cluster_map *map, uint32_t node, struct drive *drives,
               struct error *error);

// As in fs/nfs/server.h. The exports are not copied.
struct node_nfs_options {
    uint16_t nfs_port; // 0 leaves NFS off
    uint16_t mount_port;
    uint16_t portmap_port;
    const struct config_export *exports;
    size_t export_count;
};

// The arrays are copied.
struct node_options {
    struct core *const *cores;       // by index
    struct network *const *networks; // one for each core
    uint32_t core_count;
    const struct drive *drives; // from drive_open(): one or more, all of this node
    uint32_t drive_count;
    struct node_state *state; // of those drives if it is open already, or NULL
    struct rpc_authenticator authenticator;
    uint64_t failure_timeout; // 0 for the default
    uint64_t memory_bytes;    // of the whole node; half of it is for the shards' caches
    struct node_nfs_options nfs;
};

// Use each part on its own core only.
struct node_core {
    struct core *core;
    struct network *network;
    struct cluster_view *view;
    struct rpc *rpc;
    struct ec *ec;
    struct fs_client *client;
};

struct node_drive {
    uint32_t id; // in the map
    struct chunk_store *store;
};

// It never changes once started, so any core may read it.
struct node {
    uint32_t id;
    struct node_state *state; // on core 0
    struct member *member;
    struct shard_hosts *shard_hosts;
    struct fs_clients *clients;
    struct node_core *cores;
    uint32_t core_count;
    struct node_drive *drives; // those whose stores opened; the others are logged and left out
    uint32_t drive_count;
};

// Returns once every port is open. The node joins its cluster in the background. Fails with
// -ENOENT if the drives hold no map.
int node_start(const struct node_options *options, struct node **node, struct error *error);
