// Getting the cluster's status from whichever node can give it.
#pragma once

#include "admin/operator/remote.h"

// Asks the nodes in turn, without waiting long for any, and prefers the answer of one that is in
// touch with the leader. The caller frees `*status`. Call it as the last thing in a remote job: it
// may leave fibers behind.
int inquiry_status(const struct remote *remote, yyjson_doc **status, struct error *error);
