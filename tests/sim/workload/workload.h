// One whole run: a rack, clients whose every result is checked, faults, and the checks at the end.
// docs/simulator.md describes it.
#pragma once

#include "tests/sim/rack.h"
#include "tests/sim/workload/totals.h"

// A wrong result to slip in, which proves that the run would catch a real one.
enum plant {
    PLANT_NOTHING,
    PLANT_WRONG_BYTE,
    PLANT_WRONG_SIZE,
    PLANT_WRONG_LINK_COUNT,
    PLANT_WRONG_ERROR,
    PLANT_MISSING_ENTRY,
    PLANT_LOST_WRITE,
    PLANT_FORGOTTEN_RETRY,
    PLANT_COUNT,
};

struct workload_options {
    struct rack_shape shape; // the seed picks what is left at zero
    uint32_t episodes;       // of faults; 0 lets the seed pick
    bool is_calm;            // no faults until the checks at the end
    enum plant plant;
    struct workload_totals totals; // filled in by the run
};

// A sim_driver, whose argument is a struct workload_options.
void workload_run(struct sim *sim, void *argument);
