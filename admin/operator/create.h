// `weft cluster create`.
#pragma once

#include "admin/operator/remote.h"

// Forms the cluster from the config's nodes, or finishes an attempt that was cut short, and returns
// once every node runs. Gives -EALREADY if they all did before. Whatever keeps it from beginning is
// printed for each node, and then nothing has changed.
int create_cluster(const struct remote *remote, bool show_progress, struct error *error);
