// Spoils calls and results on purpose, as enum plant says.
#pragma once

#include "tests/sim/workload/run.h"

// Changes the copy of an operation that is about to be sent, and its identity.
void plant_in_call(enum plant plant, struct operation *operation, struct fs_retry *retry);
void plant_in_result(enum plant plant, struct operation *operation);
