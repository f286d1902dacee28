// Simulated nodes that run the cluster layer and nothing above it. Call from the driver's fibers.
//
// Each core reports its shards as serving at once. Whenever a core's map or lease changes, which is
// the only way to begin holding a shard, the fleet fails the run if
//   - two cores both have the assignment and the lease for one shard;
//   - a shard is held at an epoch lower than before, or at the same epoch by another core or start;
//   - a core's map goes back, or two maps of one version differ.
#pragma once

#include "cluster/member.h"
#include "cluster/status.h"
#include "tests/sim/world/sim.h"

#define FLEET_NODES_MAX 40
#define FLEET_CORES_MAX 4
#define FLEET_DRIVES 2

// A zero takes the default in brackets. Node n is in failure domain (n - 1) % domain_count.
struct fleet_shape {
    uint32_t data_pieces;   // [4]
    uint32_t parity_pieces; // [2]
    uint32_t node_count;    // [k + m]
    uint32_t domain_count;  // [one for each node]
    uint32_t core_count;    // [2]
};

struct fleet_core {
    struct fleet_node *node;
    struct cluster_view *view; // NULL until the node has started
};

struct fleet_node {
    struct fleet *fleet;
    uint32_t id;
    struct sim_machine *machine;
    struct sim_drive *drives[FLEET_DRIVES];
    struct member *member;
    struct fleet_core cores[FLEET_CORES_MAX];
    uint32_t starts;

    // A test may set these. They take effect at the next start.
    uint64_t failure_timeout;
    bool lacks_a_drive;
    const char *shards_wait_for;
};

struct fleet {
    struct sim *sim;
    struct fleet_shape shape;
    struct cluster_map *first_map;
    struct fleet_node nodes[FLEET_NODES_MAX + 1]; // by id
    struct fleet_history *history;
};

// The cluster is formed, and all its machines are off.
struct fleet *fleet_create(struct sim *sim, struct fleet_shape shape);

// Claims the drives of a node that is off and stores the first map, as creating the cluster does.
void fleet_form_node(struct fleet *fleet, uint32_t node);

// These leave alone a node that is up.
void fleet_start(struct fleet *fleet, uint32_t node);
void fleet_start_all(struct fleet *fleet);

// The node must be running. The result holds until the next call.
const struct cluster_status *fleet_status(struct fleet *fleet, uint32_t node);

// The newest map that any core has had.
const struct cluster_map *fleet_map(const struct fleet *fleet);

// How many shards a core holds at this instant, with assignment and lease.
uint32_t fleet_shards_held(struct fleet *fleet, uint32_t node, uint32_t core);

// Waits until all shards are held, none of them by `excluded`. Returns how long that took.
uint64_t fleet_wait_until_held(struct fleet *fleet, uint32_t excluded);

const struct cluster_status *fleet_wait_for_health(struct fleet *fleet, uint32_t node,
                                                   enum cluster_health health);

// Waits until the cluster is healthy, with every shard at home and one on each core.
void fleet_wait_until_settled(struct fleet *fleet);
