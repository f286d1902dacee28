// Core 0's calls to the cluster service of other nodes. Requests and replies are one payload each.
#pragma once

#include "cluster/map_codec.h"
#include "net/rpc.h"

enum cluster_method {
    CLUSTER_METHOD_RAFT = RPC_SERVICE_CLUSTER,
    CLUSTER_METHOD_HEARTBEAT,
    CLUSTER_METHOD_STATUS,
    CLUSTER_METHOD_CHANGE,
};

struct peers {
    struct rpc *rpc;
    uint64_t answered_at[MAP_NODES_MAX + 1]; // by node id; 0 for never
};

// Returns as rpc_call() does. The caller keeps `request`, and releases `reply` whatever the result.
int peers_call(struct peers *peers, uint32_t node, enum cluster_method method,
               const struct payload *request, uint64_t timeout, struct slice *reply);
