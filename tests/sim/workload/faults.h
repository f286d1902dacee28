// Breaks the rack and mends it, in episodes.
#pragma once

#include "tests/sim/workload/run.h"

// Returns with everything mended, though perhaps not yet healthy.
void faults_run(struct run *run, uint32_t episodes);
