// Runs the shards that the map gives one core, and routes requests to their cores.
#pragma once

#include "base/core.h"
#include "ec/ec.h"

// What the cores of a node share: where each one's host is.
struct shard_hosts;

struct shard_hosts *shard_hosts_create(uint32_t core_count);

// Call it in a fiber on every core. `memory_bytes` bounds the caches of the core's shards.
void shard_host_start(struct shard_hosts *hosts, struct rpc *rpc, struct cluster_view *view,
                      struct ec *ec, uint64_t memory_bytes);

// The shard, if the current core runs it. It may be freed once the fiber blocks.
struct shard *shard_host_find(const struct shard_hosts *hosts, uint32_t id);
