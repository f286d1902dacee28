// Breaks the rack and mends it, in episodes, and hands out the clients' permits as it goes.
#pragma once

#include "tests/sim/workload/run.h"

// Returns with everything mended, though perhaps not yet healthy.
void faults_run(struct run *run, uint32_t episodes);

// Cuts the power of `count` random failure domains.
void faults_cut_domains(struct run *run, uint32_t count);
