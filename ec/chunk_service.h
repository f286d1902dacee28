// Serves a node's drives to its peers and to itself.
#pragma once

#include "net/rpc.h"
#include "nvme/chunk_store.h"

// Finds a local drive's store by its id in the map, without blocking; NULL if it is not here.
typedef struct chunk_store *(*chunk_store_finder)(void *context, uint32_t drive);

// Call it on every core.
void chunk_service_start(struct rpc *rpc, chunk_store_finder find, void *context);
