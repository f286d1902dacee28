// The wiring of a node, the same in every world.
//
// The world supplies cores, a network for each, opened drives and an authenticator. This starts the
// node's state, chunk stores and cluster member, and on every core RPC, the chunk service, erasure
// coding, the shard host, the file client and NFS. It knows nothing of TLS, HTTP or config files.
//
// Call the functions in a fiber on core 0. Nodes are crash-only: there is no stop, and after a
// failed start the only way on is a new process.
//
// A drive's label names the node whose identity and Raft state it mirrors. In any other node of the
// cluster it is a *guest*: its chunks are served, and those records are neither read nor written.
// Once the map gives it to its host, the host's next start erases them and takes the drive over.
//
// To add a node to a running cluster: cluster_change() on any member, and then node_claim() with
// the map that it returns, and node_start().
#pragma once

#include "base/core.h"
#include "base/error.h"
#include "base/sync.h"
#include "boot/drive_watch.h"
#include "cluster/map.h"
#include "config/config.h"
#include "net/rpc.h"
#include "nvme/drive.h"

#define NODE_DRIVES_MAX DRIVE_WATCH_DRIVES_MAX // in one run of a node

// Makes the devices the drives that `map`, from formation_build() or cluster_change(), gives
// `node`, and stores the map on them. They may come in any order, and `drives` gets them opened in
// that order.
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
    uint32_t id; // the node that this machine is; 0 for the one that the first drive's label names
    const struct drive *drives; // from drive_open(), in any order: its own, and guests
    uint32_t drive_count;
    struct node_state *state; // of its own drives if it is open already, or NULL
    struct rpc_authenticator authenticator;
    uint64_t failure_timeout; // 0 for the default
    uint64_t grace_period;    // likewise
    uint64_t scrub_period;    // likewise
    uint64_t memory_bytes;    // of the whole node; docs/memory.md says how it is spent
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
    _Atomic bool is_released;
    struct drive drive;
};

// Once started, it changes only by gaining and releasing drives. Any core may read it.
struct node {
    uint32_t id;
    struct node_state *state; // on core 0
    struct member *member;
    struct shard_hosts *shard_hosts;
    struct fs_clients *clients;
    struct node_core *cores;
    uint32_t core_count;
    struct drive_watch *watch; // has the drives' stores, and knows which are in service
    struct node_drive *drives;
    _Atomic uint32_t drive_count;
    struct mutex changing_drives; // on core 0
};

// Returns once every port is open. The node joins its cluster in the background. Fails with
// -ENOENT if none of the drives is its own, or if they hold no map.
int node_start(const struct node_options *options, struct node **node, struct error *error);

// Enters a blank device in the map, claims it and starts to use it. `replaced` is a drive that is
// removed in exchange, or 0. It can be repeated after an interruption. A device that is one of the
// cluster's drives is only attached, and any other is refused with -EEXIST.
int node_add_drive(struct node *node, struct block_device *device, uint32_t replaced, uint32_t *id,
                   struct error *error);

// Starts to use one of the cluster's drives, its own or a guest, that has turned up since the
// start. Fails with -ENOENT if the node's map lacks it or has removed it.
int node_attach_drive(struct node *node, const struct drive *drive, struct error *error);

// Stops using a drive of this cluster that the map has removed, so that it can be wiped. Fails with
// -EBUSY if the node could not start again without it.
int node_release_drive(struct node *node, const struct drive *drive, struct error *error);

// NULL unless the node uses that drive. Any core may call it.
struct node_drive *node_find_drive(const struct node *node, uint32_t id);
