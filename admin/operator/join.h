// `weft node add`: taking a node with blank drives into a running cluster.
#pragma once

#include "admin/operator/remote.h"

// Returns once the node is up in the map, with its id. A member of that name that is down is
// replaced. It can be repeated after an interruption, and changes nothing once the node has joined.
int join_node(const struct remote *remote, const struct config_node *node, uint32_t *id,
              struct error *error);
