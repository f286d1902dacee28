// What a voter does while it leads: it answers heartbeats, grants leases, and changes the map.
// Everything here runs on core 0.
#pragma once

#include "cluster/plan/plan.h"

struct member;
struct leader;
struct ledger;

struct leader *leader_create(struct member *member);
void leader_start(struct leader *leader);

// Call it whenever this voter's reign may have begun or ended. It does not block.
void leader_notice(struct leader *leader);

// Has the map planned again.
void leader_request_work(struct leader *leader);

// Answers CLUSTER_METHOD_HEARTBEAT.
int leader_serve_heartbeat(struct leader *leader, uint32_t node, struct wire_reader *request,
                           struct payload *reply);

// Makes an operator's change, as cluster_change() describes. Fails with -EAGAIN if this node does
// not lead, or has ceased to meanwhile.
int leader_change(struct leader *leader, const struct cluster_change *change, uint64_t request,
                  struct error *error);

// These are for use during a reign, and hold until the fiber next blocks. `map` is the committed
// map, or a plan that was made from it.
struct facts leader_facts(const struct leader *leader, const struct cluster_map *map);
void leader_facts_release(struct facts *facts);
const struct ledger *leader_ledger(const struct leader *leader);
