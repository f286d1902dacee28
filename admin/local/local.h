// The local cluster: hosted nodes on this machine, with all that they own in one directory.
//
//     local.conf          the config, written first; it fixes addresses and ports for good
//     credential/
//     nodeN/driveM.img
//     nodeN/log           the node's console
//     nodeN/pid           locked by the node for as long as it lives
//     created             written once the cluster is formed; from then on nothing is made anew
//     env
#pragma once

#include "config/config.h"

#define LOCAL_NODES_MAX 200

enum local_net {
    LOCAL_NET_UNSPECIFIED,
    LOCAL_NET_SOCKETS,
    LOCAL_NET_LWIP,
};

// What is 0 gets its default in a new cluster, and matches anything in an existing one.
struct local_shape {
    uint32_t nodes;
    uint32_t drives; // of each node
    uint64_t drive_bytes;
    uint32_t threads;
    uint64_t memory_bytes;
    uint32_t failure_timeout_ms;
    uint32_t rebuild_grace_ms;
    struct config_stripe stripe;
    enum local_net net;
};

// Creates the cluster or restarts it, and returns when it serves. After a failure, the nodes that
// it started are stopped again.
int local_up(const char *directory, const struct local_shape *shape, struct error *error);
int local_down(const char *directory, struct error *error);

// `number` counts from 1, and gives -ERANGE past the last node. Killing returns once the process is
// gone. Starting returns once the node serves or, if too many others are stopped for that, runs.
int local_kill(const char *directory, uint32_t number, struct error *error);
int local_start(const char *directory, uint32_t number, struct error *error);

// What to do with hardware that is added.
struct local_growth {
    uint64_t drive_bytes; // of each new drive, or 0 for the cluster's usual size
    bool stays_blank;     // leave it to `weft node add` or `weft drive add`
};

// Each enters the hardware in the config, makes its drives, and adds it to the running cluster.
// They give the new node's number, and the new drive's number within node `number`.
int local_add_node(const char *directory, const struct local_growth *growth, uint32_t *added,
                   struct error *error);
int local_add_drive(const char *directory, uint32_t number, const struct local_growth *growth,
                    uint32_t *added, struct error *error);
