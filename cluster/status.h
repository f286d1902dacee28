// How the cluster is doing, for the operator. Any node can tell, with or without a quorum.
#pragma once

#include "cluster/view.h"

#define STATUS_WAITING_BYTES 512
#define STATUS_REASON_BYTES 160

enum cluster_health {
    // All nodes and drives in service work, every shard serves, and m more domains can fail.
    CLUSTER_HEALTHY,
    CLUSTER_DEGRADED,
    // A shard does not serve, there is no quorum, or some data may be out of reach.
    CLUSTER_UNAVAILABLE,
};

// Moving pieces: off lost and draining drives, and to where they are better placed.
struct cluster_rebuild {
    uint64_t left_bytes;       // of the first kind, and on their way
    uint64_t stranded_bytes;   // of the first kind, with nowhere to go
    uint64_t balance_bytes;    // of the second kind: widening and rebalancing
    uint64_t done_bytes;       // of both, since there was last none left or the leader changed
    uint64_t bytes_per_second; // over the last few seconds
    uint64_t time_left;        // until `left_bytes` are done; 0 if there are none, or no rate yet
    uint64_t ends_at;          // the same as a wall time, or 0
    uint64_t grace_left;       // until the next absent drive counts as lost, or 0
    uint32_t drives_away;      // and within their grace period
    uint32_t drives_lost;
    uint32_t drives_draining;
    uint32_t shards_moving;                 // being handed over, or changing their journal set
    char stranded_why[STATUS_REASON_BYTES]; // empty unless bytes are stranded
};

// The map has the round's number, its times, and whether it is urgent.
struct cluster_scrub {
    bool running;
    uint64_t total_bytes;       // of the shards and nodes that have begun
    struct scrub_totals totals; // so far, or of the last round if none is running
    uint32_t shards_finished;
    uint32_t nodes_finished; // with the metadata of their drives, or having none in use
    char waiting_for[STATUS_REASON_BYTES]; // why it has not finished; empty unless it is running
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

    uint32_t nodes;  // that are not removed
    uint32_t drives; // likewise
    uint32_t nodes_up;
    uint32_t voters;
    uint32_t voters_up;
    uint32_t drives_up;
    uint32_t shards_serving;

    // Of the drives that are up and in service. Raw counts parity and reserves; usable is what
    // files can take.
    uint64_t raw_bytes;
    uint64_t raw_free_bytes;
    uint64_t usable_bytes;
    uint64_t usable_free_bytes;

    // Both are all zeros without a leader.
    struct cluster_rebuild rebuild;
    struct cluster_scrub scrub;

    // What the cluster or this node is waiting for, in words that follow "waiting for". Empty
    // exactly when the cluster is healthy.
    char waiting_for[STATUS_WAITING_BYTES];
};

// Asks the leader, from a fiber on the view's core. Takes at most the failure time-out.
void cluster_status_get(struct cluster_view *view, struct cluster_status *status);
void cluster_status_release(struct cluster_status *status);

// "healthy", "degraded" or "unavailable".
const char *cluster_health_name(enum cluster_health health);
