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
#define MEMBER_DEFAULT_GRACE_PERIOD (300 * SECOND)
#define MEMBER_DEFAULT_SCRUB_PERIOD (SECOND * 7 * 24 * 3600)

struct node_state;
struct member;

// A local drive in working order. Those of the node's drives that are not listed count as missing.
// A drive is known by the id in its label. If the map has it in another node, which no longer
// reports it, the leader moves it to this one. Drives that the map has removed are ignored.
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
    // These count while this node leads. 0 is the default.
    uint64_t grace_period; // before an absent drive is rebuilt, or an absent voter replaced
    uint64_t scrub_period; // from the start of one round to the start of the next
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

// Whether the node has learned that the cluster has removed it. Call it on core 0.
bool member_is_removed(const struct member *member);

// Any core may make the calls below, and none of them blocks but member_remove_drive().

// Reports from now on that a local drive has failed, so that it is rebuilt at once.
void member_drop_drive(struct member *member, uint32_t drive);

// Reports a drive that is new, or is back and works.
void member_add_drive(struct member *member, struct member_drive drive);

// Reports that a drive has been pulled, so that it is rebuilt after the grace period. One that has
// failed stays so. When this returns, the member no longer uses the drive's store.
void member_remove_drive(struct member *member, uint32_t drive);

// Reports whether a local drive is far slower than its peers.
void member_set_drive_slow(struct member *member, uint32_t drive, bool slow);

// Reports how far this node has got in scrubbing its drives' own metadata, in the map's
// `scrub_round`. A round ends only when every node that has a drive in use has finished it.
void member_report_scrub(struct member *member, const struct shard_scrub *scrub);
