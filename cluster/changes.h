// The operator's changes to a running cluster. Any node takes them, and forwards them to the
// leader.
//
// Each is one entry of the map, and asking again changes nothing more. What follows from it, such
// as draining, goes on in the background and shows in the map's states and in cluster/status.h.
#pragma once

#include "cluster/formation.h"
#include "cluster/view.h"

#define CLUSTER_NEW_DOMAIN UINT32_MAX
#define CLUSTER_CHANGE_DRIVES_MAX 1024

// Each names the fields of struct cluster_change that it reads.
enum cluster_change_type {
    // name, address, domain, core_count, drives. Then claim the drives under the ids that the
    // resulting map gives them, and pass that map to formation_store() on the new node. A repeat is
    // known by the drives' UUIDs.
    CLUSTER_ADD_NODE,
    // The same, and `node` is removed as below. If it is down, the new one may take its name and
    // address.
    CLUSTER_REPLACE_NODE,
    // node, drives. Then claim them, and call member_add_drive().
    CLUSTER_ADD_DRIVES,
    // The same, and `drive` is removed as below.
    CLUSTER_REPLACE_DRIVE,
    // node, or drive. It is drained if it works and rebuilt if not, and then becomes REMOVED.
    CLUSTER_REMOVE_NODE,
    CLUSTER_REMOVE_DRIVE,
    // node, or drive. Cancels a removal that has not finished.
    CLUSTER_KEEP_NODE,
    CLUSTER_KEEP_DRIVE,
    CLUSTER_SET_ADDRESS, // node, address
    CLUSTER_SET_DOMAIN,  // node, domain
    // Begins a new, urgent round, whose number is the resulting map's `scrub_round`.
    CLUSTER_START_SCRUB,
    // drive. Gives a new epoch to each shard that journals on it. Nodes ask for this themselves.
    CLUSTER_RENEW_JOURNALS,
    CLUSTER_CHANGE_TYPE_COUNT,
};

struct cluster_change {
    enum cluster_change_type type;
    uint32_t node;
    uint32_t drive;
    const char *name;
    struct net_address address;
    uint32_t domain; // that of some node in the map, or CLUSTER_NEW_DOMAIN
    uint32_t core_count;
    const struct formation_drive *drives;
    uint32_t drive_count;
};

// Call it from a fiber on the view's core. On success `*map` is a map that includes the change;
// release it with map_free(). `map` may be NULL. Find new ids with map_drive_with_uuid(). Fails
// with
//   -EINVAL     if it makes no sense, or names what the map lacks or has removed,
//   -EEXIST     if a name, address or drive is taken,
//   -ENOSPC     if the rest could not hold the stripe, the voters or the data,
//   -ETIMEDOUT  if no leader answered for five failure time-outs; it may yet take effect.
int cluster_change(struct cluster_view *view, const struct cluster_change *change,
                   struct cluster_map **map, struct error *error);
