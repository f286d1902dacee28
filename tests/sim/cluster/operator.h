// What an operator does to a fleet. Call from the driver's fibers. `via` is a running node.
#pragma once

#include "cluster/changes.h"
#include "tests/sim/cluster/fleet.h"

// Returns as cluster_change() does, with the reason for a refusal in `fleet->error`.
int operator_change(struct fleet *fleet, uint32_t via, struct cluster_change change);

// Adds a node and starts it, in place of `replaced` unless that is 0. Returns its id.
uint32_t operator_add_node(struct fleet *fleet, uint32_t via, uint32_t domain, uint32_t replaced);

// Adds a drive to a running node, in place of `replaced` unless that is 0. Returns its id.
uint32_t operator_add_drive(struct fleet *fleet, uint32_t node, uint32_t replaced);

// Takes the last drive out of one node, puts it into another, and restarts both.
void operator_move_drive(struct fleet *fleet, uint32_t from, uint32_t to);

// Waits until the cluster is healthy, nothing is moving or draining, shards are at home and spread
// evenly, and 2m+1 voters are in distinct domains.
const struct cluster_status *operator_wait_until_done(struct fleet *fleet, uint32_t via);
