// Empties a sealed segment, by finding its live extents and feeding them to the mover.
#pragma once

#include "fs/shard/shard.h"

// Returns 0 if nothing in it is live any more. The collector then frees it.
int evacuation_run(struct shard *shard, const struct segment *segment);
