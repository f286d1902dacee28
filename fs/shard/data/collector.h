// Gives back the space of overwritten and deleted data.
//
// A sealed segment with nothing live is freed. One with little live is emptied by the mover first.
// The fuller the cluster, the more copying a given gain is worth.
#pragma once

#include "fs/shard/shard.h"

uint64_t collector_free_chore(struct shard *shard);
uint64_t collector_compact_chore(struct shard *shard);
