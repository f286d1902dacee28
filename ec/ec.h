// One core's way to the cluster's drives. The other headers of this folder work through it.
#pragma once

#include "cluster/view.h"
#include "net/rpc.h"

struct ec;

struct ec *ec_create(struct rpc *rpc, struct cluster_view *view);
