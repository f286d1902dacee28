// Runs the workload on a range of seeds, and prints what came of it.
#pragma once

#include "tests/sim/workload/workload.h"

struct sweep_options {
    const char *program; // these two are for the command that replays a failure
    const char *shape;
    uint64_t first_seed;
    uint64_t seed_count;
    uint64_t job_count;
    bool verbose;
    struct workload_options workload;
};

// Returns whether all seeds passed and, if there are enough of them, reached every counted path. A
// single seed runs in this process, where a debugger finds it.
bool sweep_run(const struct sweep_options *options);
