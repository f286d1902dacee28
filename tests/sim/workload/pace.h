// How faults hand out the clients' permits, so that operations gather around what breaks.
#pragma once

#include "tests/sim/workload/run.h"

#define PACE_BURST_MAX 60

void pace_give_permits(struct run *run, uint64_t count);

// Starts a burst of operations, and returns in the thick of it, or when it stalls.
void pace_stir(struct run *run);

// Every operation must end, as things stand now.
void pace_drain(struct run *run);

// Lets up to a few failure time-outs pass.
void pace_linger(struct run *run);

// Keeps the clients at work for a while, under faults that the cluster must tolerate.
void pace_endure(struct run *run);
