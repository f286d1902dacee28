// An arena: a small tree that up to four clients fight over, with every result checked for
// linearizability. A run has several, which share the cluster and no files.
#pragma once

#include "tests/sim/workload/run.h"

struct arena;

// Number 0 stores data in bulk, so that every run has stripes to lose and to rebuild. With
// `flood_bytes`, it works on past the end of the run until the run has written that much.
struct arena *arena_create(struct run *run, uint32_t number, uint64_t flood_bytes);

// These are fiber functions that take the arena. The first returns when the run is stopping.
void arena_work(void *argument);
void arena_audit(void *argument);
void arena_remove(void *argument);
