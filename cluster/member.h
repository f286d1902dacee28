// A node's part in the cluster: it votes if it is a voter, reports to the leader, and keeps each
// core's view current. docs/cluster.md gives the theory.
//
// Wiring, in this order:
//   on core 0      member_open()
//   on each core   rpc_create(), with member_resolve and member_view() as its context;
//                  member_attach(); rpc_listen()
//   on core 0      member_start()
//
// A member lasts as long as its process.
#pragma once

#include "base/core.h"
#include "base/error.h"
#include "cluster/view.h"
#include "net/rpc.h"

#define MEMBER_DEFAULT_FAILURE_TIMEOUT (1000 * MILLISECOND)
#define MEMBER_FAILURE_TIMEOUT_MIN (100 * MILLISECOND)
#define MEMBER_FAILURE_TIMEOUT_MAX (600 * SECOND)

struct node_state;
struct member;

// A local drive in working order. Those of the node's drives that are not listed count as missing.
struct member_drive {
    uint32_t id; // in the map
    const struct chunk_store *store;
};

// The arrays are copied.
struct member_options {
    struct node_state *state;
    const struct member_drive *drives;
    uint32_t drive_count;
    struct core *const *cores; // all of the node's, by index
    uint32_t core_count;
    uint64_t failure_timeout; // 0 for the default; every period derives from it
};

// Loads what the node stored, and durably begins a new incarnation. Fails with -ENOENT if the node
// belongs to no cluster yet (see cluster/formation.h).
int member_open(const struct member_options *options, struct member **opened, struct error *error);

// The view that core number `core` uses. It holds the node's last stored map from the start, and
// cluster_view_node() gives the node's id.
struct cluster_view *member_view(struct member *member, uint32_t core);

// For struct rpc_options. `view` is the view of the core that the rpc belongs to.
bool member_resolve(void *view, uint32_t node, struct net_address *address);

// Registers the cluster's methods. From now on the view calls rpc_disconnect() for each node that
// its map shows to have gone down or restarted. Call it on the view's core.
void member_attach(struct cluster_view *view, struct rpc *rpc);

// Joins the cluster in the background, once core 0 is attached.
void member_start(struct member *member);

// Reports from now on that a local drive no longer works. Any core may call it.
void member_drop_drive(struct member *member, uint32_t drive);
