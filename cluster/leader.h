// What a voter does while it leads: it answers heartbeats, grants leases, and changes the map.
// Everything here runs on core 0.
#pragma once

#include "cluster/heartbeat.h"

struct member;
struct leader;

struct leader *leader_create(struct member *member);
void leader_start(struct leader *leader);

// Call it whenever this voter's reign may have begun or ended. It does not block.
void leader_notice(struct leader *leader);

// Has the map planned again.
void leader_request_work(struct leader *leader);

// Answers CLUSTER_METHOD_HEARTBEAT.
int leader_serve_heartbeat(struct leader *leader, uint32_t node, struct wire_reader *request,
                           struct payload *reply);

// The last heartbeat of a node that is up and has been heard from lately in this reign, or NULL.
// The pointer holds until the fiber next blocks.
const struct heartbeat *leader_fresh_heartbeat(const struct leader *leader, uint32_t node);
