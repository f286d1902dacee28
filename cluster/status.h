// How the cluster is doing, for the operator. Any node can tell, with or without a quorum.
#pragma once

#include "cluster/view.h"

#define STATUS_WAITING_BYTES 512

enum cluster_health {
    // All nodes are up, all drives are present, and every shard serves at its current epoch.
    CLUSTER_HEALTHY,
    CLUSTER_DEGRADED,
    // A shard does not serve, there is no quorum, or more than m failure domains are out.
    CLUSTER_UNAVAILABLE,
};

struct cluster_status {
    enum cluster_health health;
    // How many more failure domains can fail with no loss of data or of the quorum. 0 when this
    // node cannot know.
    uint32_t failures_tolerated;
    uint32_t node;   // the one that was asked
    uint32_t leader; // 0 if this node is in touch with none that a quorum confirms

    // Names, addresses, and which nodes are up and which drives present. Without a leader it is the
    // last map that this node had, and so are the counts below.
    struct cluster_map *map;
    struct chunk_usage *usage; // of drive `id` at `id - 1`

    uint32_t nodes_up;
    uint32_t voters;
    uint32_t voters_up;
    uint32_t drives_up;
    uint32_t shards_serving;

    // Of the drives that are up. Raw counts parity and reserves; usable is what files can take.
    uint64_t raw_bytes;
    uint64_t raw_free_bytes;
    uint64_t usable_bytes;
    uint64_t usable_free_bytes;

    // What the cluster or this node is waiting for, in words that follow "waiting for". Empty
    // exactly when the cluster is healthy.
    char waiting_for[STATUS_WAITING_BYTES];
};

// Asks the leader, from a fiber on the view's core. Takes at most the failure time-out.
void cluster_status_get(struct cluster_view *view, struct cluster_status *status);
void cluster_status_release(struct cluster_status *status);

// "healthy", "degraded" or "unavailable".
const char *cluster_health_name(enum cluster_health health);
