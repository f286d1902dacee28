// Watching a node come up, through its health port.
#pragma once

#include "admin/operator/remote.h"

// In the order in which a node gets there.
enum readiness {
    READINESS_SILENT,
    READINESS_STARTING,
    READINESS_IDLE, // neither starting nor running: it gets no further by itself
    READINESS_RUNNING,
    READINESS_SERVING,
    READINESS_HEALTHY,
};

struct probe {
    enum readiness readiness;
    enum node_phase phase; // unless silent
    struct error why;      // which node it is, and what it is waiting for
};

struct probe_goal {
    enum readiness readiness;
    uint64_t deadline; // monotonic
    // Says whether waiting for a silent node is futile, and if so why. May be NULL.
    bool (*is_gone)(void *context, const struct config_node *node, struct error *why);
    void *context;
};

// Polls until the node reaches the goal, is idle or gone, or the deadline has passed. A long
// wait prints what it is for.
struct probe probe_await(const struct remote *remote, const struct config_node *node,
                         const struct probe_goal *goal);

// Gives the cluster a few failure time-outs to be healthy, and warns if it is not.
void probe_await_healthy(const struct remote *remote, const struct config_node *node);

// Waits until every node serves, but for those marked in `skipped`, which may be NULL. With none
// skipped, it goes on to probe_await_healthy().
int probe_await_cluster(const struct remote *remote, const bool *skipped, struct probe_goal goal,
                        struct error *error);
