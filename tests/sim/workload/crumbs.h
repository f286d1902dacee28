// A file of more extents than one transaction can remove, so that its truncation goes on in the
// background and can be interrupted.
#pragma once

#include "tests/sim/workload/run.h"

struct crumbs;

// Call it while nothing is broken.
struct crumbs *crumbs_create(struct run *run);

// A fiber function. After a while it truncates the file, lets it grow, checks it and removes it.
void crumbs_sweep_up(void *argument);
