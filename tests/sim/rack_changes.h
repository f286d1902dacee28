// What an operator does to a running rack. Call it from the driver's fibers, one change at a time.
//
// Each call tries again through other nodes until the cluster answers.
#pragma once

#include "cluster/changes.h"
#include "tests/sim/rack.h"

// Returns 0, or the cluster's refusal. `map` may be NULL.
int rack_change(struct rack *rack, struct cluster_change change, struct cluster_map **map);

// Starts a new machine in `domain`, which may be CLUSTER_NEW_DOMAIN. Returns the node's id.
uint32_t rack_add_node(struct rack *rack, uint32_t domain);

// Retires a node, and starts one with blank drives in its domain. With `is_wiped` that is the same
// machine, under the same name and address. Returns the new id.
uint32_t rack_replace_node(struct rack *rack, uint32_t node, bool is_wiped);

// Cuts a node's power for good. The cluster is told nothing.
void rack_retire_node(struct rack *rack, uint32_t node);

// Puts a node's drives into a new machine, which has another address, and starts it there.
void rack_move_node(struct rack *rack, uint32_t node);

// Gives a node a blank drive, in exchange for `replaced` unless that is 0. The node must stay up.
// Returns the drive's id.
uint32_t rack_add_drive(struct rack *rack, uint32_t node, uint32_t replaced);

// Takes a drive out for good. The cluster is told nothing.
void rack_pull_drive(struct rack *rack, uint32_t drive);

// Cuts the power of the drive's node and of `node`, and moves the drive there. Both stay off.
void rack_move_drive(struct rack *rack, uint32_t drive, uint32_t node);
