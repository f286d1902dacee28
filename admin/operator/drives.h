// The operator's side of the commands that deal with the drives in a node's bays.
#pragma once

#include "admin/operator/remote.h"

// Joins what the map says with what each node finds in a fresh scan, and puts one object for each
// drive in `list`. Warns of each source that does not answer, and fails if none does.
int drives_list(const struct remote *remote, struct json list, struct error *error);

// `name` is a serial number or a path. `replaced` is a drive that leaves in exchange, or 0.
int drives_add(const struct remote *remote, const struct config_node *node, const char *name,
               uint32_t replaced, uint32_t *id, struct error *error);

// Refuses a drive that the cluster needs. `request.is_unneeded` says to go on if no cluster can
// tell.
int drives_wipe(const struct remote *remote, const struct config_node *node,
                struct node_wipe request, struct error *error);
