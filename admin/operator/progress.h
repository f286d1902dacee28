// Waiting for the cluster's long work. It goes on if the wait is interrupted.
#pragma once

#include "admin/operator/remote.h"

// Looks at a status that the leader has confirmed. Returns 0 for done, -EAGAIN and what is left to
// do, or another error to give up.
typedef int (*progress_judge)(void *context, yyjson_val *status, struct error *why);

// Prints what is left every few seconds. Fails if the cluster has had no leader for a long time.
int progress_await(const struct remote *remote, progress_judge judge, void *context,
                   struct error *error);

// Until nothing is being rebuilt or rebalanced, and no shard moves.
int progress_await_balance(const struct remote *remote, struct error *error);

// Until the node, or the drive, has been removed. Fails if that is cancelled meanwhile.
int progress_await_node_removal(const struct remote *remote, uint32_t id, struct error *error);
int progress_await_drive_removal(const struct remote *remote, uint32_t id, struct error *error);
