// Simulated nodes that run the cluster layer and nothing above it. Call from the driver's fibers.
//
// Each core reports its shards as serving at once. Whenever a core's map or lease changes, which is
// the only way to begin holding a shard, the fleet fails the run if
//   - two cores both have the assignment and the lease for one shard;
//   - a shard is held at an epoch lower than before, or at the same epoch by another core or start;
//   - a core's map goes back, or two maps of one version differ;
//   - a journal set changes other than as map.h allows, or many do at once;
//   - a drive is removed while a journal set or, with data, a segment has it.
// With data (see stripes.h), each status is checked to claim no more tolerance than there is.
#pragma once

#include "base/clock.h"
#include "cluster/formation.h"
#include "cluster/member.h"
#include "cluster/status.h"
#include "tests/sim/world/sim.h"

#define FLEET_NODES_MAX 40
#define FLEET_CORES_MAX 4
#define FLEET_SHARDS_MAX (FLEET_NODES_MAX * FLEET_CORES_MAX)
#define FLEET_DRIVES 2 // that a node has at first, and keeps its state on
#define FLEET_BAYS 6
#define FLEET_NAME_BYTES 16
#define FLEET_PATIENCE (30 * SECOND)

#define FLEET_AWAIT(condition)                                                                     \
    for (uint64_t began_at = clock_now(); !(condition); fiber_sleep(20 * MILLISECOND)) {           \
        if (clock_now() - began_at > FLEET_PATIENCE) {                                             \
            sim_fail("%s:%d: waited in vain for %s", __FILE__, __LINE__, #condition);              \
        }                                                                                          \
    }

// A zero takes the default in brackets. Node n is in failure domain (n - 1) % domain_count.
struct fleet_shape {
    uint32_t data_pieces;   // [4]
    uint32_t parity_pieces; // [2]
    uint32_t node_count;    // [k + m]
    uint32_t domain_count;  // [one for each node]
    uint32_t core_count;    // [2]
    uint64_t grace_period;  // [the member's default]
    bool has_data;
};

struct fleet_core {
    struct fleet_node *node;
    struct cluster_view *view; // NULL until the node has started
};

struct fleet_node {
    struct fleet *fleet;
    uint32_t id;
    struct sim_machine *machine;
    struct sim_drive *drives[FLEET_BAYS];
    uint32_t drive_count;
    struct member *member;
    struct fleet_core cores[FLEET_CORES_MAX];
    uint32_t starts;

    // A test may set these. They take effect at the next start.
    uint64_t failure_timeout;
    uint16_t port;
    bool lacks_a_drive;
    const char *shards_wait_for;
};

struct fleet {
    struct sim *sim;
    struct fleet_shape shape;
    struct cluster_map *first_map;
    struct fleet_node nodes[FLEET_NODES_MAX + 1]; // by id
    struct fleet_history *history;
    struct stripes *stripes; // or NULL
    struct error error;

    // A test may set these, for the stripes.
    bool surveys_are_paused;
    bool rebuild_is_paused;
    uint64_t lost_blocks; // that a scrub finds
};

// The cluster is formed, and all its machines are off.
struct fleet *fleet_create(struct sim *sim, struct fleet_shape shape);

// The same, started and settled.
struct fleet *fleet_create_running(struct sim *sim, struct fleet_shape shape);

// These make hardware, and describe it. The node's description points to `name` and `drives`.
struct formation_node fleet_build_node(struct fleet *fleet, uint32_t id,
                                       char name[FLEET_NAME_BYTES],
                                       struct formation_drive drives[FLEET_DRIVES]);
struct formation_drive fleet_build_drive(struct fleet_node *node, uint32_t bay);

// Labels the drive in a bay as drive `id` of the map, and opens it. Call it on the node.
struct drive fleet_claim_drive(struct fleet_node *node, uint32_t bay, const struct cluster_map *map,
                               uint32_t id);

// Claims the drives of a node that is off and stores the first map, as creating the cluster does.
void fleet_form_node(struct fleet *fleet, uint32_t node);

// These leave alone a node that is up.
void fleet_start(struct fleet *fleet, uint32_t node);
void fleet_start_all(struct fleet *fleet);

// The node must be running. The result holds until the next call.
const struct cluster_status *fleet_status(struct fleet *fleet, uint32_t node);

// The newest map that any core has had.
const struct cluster_map *fleet_map(const struct fleet *fleet);

// How many journal sets of that map have the drive.
uint32_t fleet_journals_on(const struct fleet *fleet, uint32_t drive);

// How many shards a core holds at this instant, with assignment and lease.
uint32_t fleet_shards_held(struct fleet *fleet, uint32_t node, uint32_t core);

// Waits until all shards are held, none of them by `excluded`. Returns how long that took.
uint64_t fleet_wait_until_held(struct fleet *fleet, uint32_t excluded);

const struct cluster_status *fleet_wait_for_health(struct fleet *fleet, uint32_t node,
                                                   enum cluster_health health);

// Waits until the cluster is healthy, with every shard at home and one on each core.
void fleet_wait_until_settled(struct fleet *fleet);
