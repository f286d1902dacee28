// All of a run's clients: its arenas, and perhaps a crowd and a file of crumbs.
#pragma once

#include "tests/sim/workload/run.h"

// Creates them, and sets them to work as permits allow.
void tenants_move_in(struct run *run);

// Lets them finish what they have begun. From then on nothing needs a permit.
void tenants_stop(struct run *run);
void tenants_resume(struct run *run);

// These two need them stopped. The first reads everything back.
void tenants_audit(struct run *run, const char *when);
void tenants_move_out(struct run *run);
