// The inside of the leader. All that it knows besides the map dates from this reign, so a new
// leader starts every wait afresh.
//
//   followers.c  hears heartbeats, grants leases, and gathers the facts
//   leader.c     the reign, and the changes to the map, which plan/ decides
#pragma once

#include "cluster/leader.h"
#include "cluster/ledger.h"
#include "cluster/member_private.h"

struct follower {
    struct heartbeat last; // its incarnation is 0 until the node has spoken
    uint64_t heard_at;
    uint64_t down_at;         // if it stays silent
    uint64_t vacated_at;      // while it is down: when its last lease has surely ended
    uint64_t release_version; // no older map shows all of its `releasing` shards as such
    uint64_t reports_held;    // the edition up to which its reports are in the ledger
    struct shard_scrub scrub;
};

struct leader {
    struct member *member;
    uint64_t reign; // or 0
    struct follower *followers;
    uint32_t follower_count;
    struct ledger ledger;
    uint64_t began_at;
    uint64_t offered_at;  // when a seat was last offered, or the reign began
    struct mutex editing; // held from a plan until it is committed
    uint64_t plan_due_at; // if nothing calls for it sooner
    bool has_work;
    struct waitlist work;
};

static inline struct cluster_map *committed_map(const struct leader *leader)
{
    return leader->member->stored.map;
}

static inline bool has_joined(const struct map_node *node, uint64_t incarnation)
{
    return node->up && node->incarnation == incarnation;
}
