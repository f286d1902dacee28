// Which core owns which shard: a pure policy over the map.
#pragma once

#include "cluster/map.h"

// What the leader knows of a node beyond the map.
struct placement_node {
    bool can_take; // it is up and in service, and was heard from lately
    bool vacated;  // it is down, and its last lease has surely ended
    bool released; // all its cores have seen which of its shards are `releasing`
};

// Edits `map`. Shards that nobody can be serving get an owner: their home if it can take them, and
// otherwise the least loaded core. Those that would be better elsewhere become `releasing`.
// `nodes` has node `id` at `id - 1`.
void placement_plan(struct cluster_map *map, const struct placement_node *nodes);
