// A crowd: one directory of many small files, which workers create, rename and remove while another
// client pages through it. It also makes the shards' trees outgrow their caches.
#pragma once

#include "tests/sim/workload/run.h"

struct crowd;

struct crowd *crowd_create(struct run *run);

// These are fiber functions, as in arena.h.
void crowd_work(void *argument);
void crowd_audit(void *argument);
void crowd_remove(void *argument);
