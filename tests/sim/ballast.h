// Takes up nearly all of a rack's space with chunks of no shard, so that it fills in a few writes.
#pragma once

#include "tests/sim/rack.h"

struct ballast;

// Leaves each drive room for `free_chunks` more chunks of data. Nodes that are down are left out;
// the others must be up for both calls.
struct ballast *ballast_load(struct rack *rack, uint32_t free_chunks);
void ballast_drop(struct ballast *ballast);
