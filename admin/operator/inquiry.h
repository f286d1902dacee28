// Getting the cluster's status from whichever node can give it.
#pragma once

#include "admin/operator/remote.h"

// Asks the nodes in turn, without waiting long for any, and prefers the answer of one that is in
// touch with the leader. The caller frees `*status`. Calls to slow nodes end in the background.
int inquiry_status(const struct remote *remote, yyjson_doc **status, struct error *error);

// The same, but it takes only a status that the leader has confirmed, and waits out an election.
int inquiry_current(const struct remote *remote, yyjson_doc **status, struct error *error);

// The node that gave a current status, which can pass changes on to the leader.
const struct config_node *inquiry_speaker(const struct remote *remote, yyjson_val *status);

// Asks such a node for a change, and gives the number `key` of its answer. Destroys `input`.
int inquiry_change(const struct remote *remote, enum operation_id operation, struct json input,
                   const char *key, uint32_t *number, struct error *error);

// These search a status, and return NULL for what it lacks. `node` gets the drive's, and may be
// NULL.
yyjson_val *inquiry_node(yyjson_val *status, uint32_t id);
yyjson_val *inquiry_node_named(yyjson_val *status, const char *name);
yyjson_val *inquiry_drive(yyjson_val *status, uint32_t id, yyjson_val **node);
