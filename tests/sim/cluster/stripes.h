// A stand-in for the shards' data: a few segments each, which are only lists of drives.
//
// A shard's holder surveys them, moves one misplaced piece at each tick, and scrubs, and reports as
// a real shard does. So the cluster's conclusions can be checked against what is true.
#pragma once

#include "tests/sim/cluster/fleet.h"

#define STRIPES_PER_SHARD 4
#define STRIPES_TICK (100 * MILLISECOND)
#define STRIPES_PIECE_BYTES MIB
#define STRIPES_SCRUB_TICKS 5

struct stripes *stripes_create(const struct cluster_map *map);
struct stripes *stripes_copy(const struct stripes *stripes);

// A fiber for each core, with its struct fleet_core.
void stripes_run(void *argument);

// How many more domains the worst segment can lose, if the drives are as `map` says.
int32_t stripes_tolerance(const struct stripes *stripes, const struct cluster_map *map);

uint32_t stripes_pieces_on(const struct stripes *stripes, uint32_t drive);
