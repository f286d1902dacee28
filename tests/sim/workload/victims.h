// Chooses whom a fault strikes.
#pragma once

#include "tests/sim/workload/run.h"

#define VICTIMS_MAX 256

// Ids of domains, nodes or drives.
struct victims {
    uint32_t count;
    uint32_t ids[VICTIMS_MAX];
};

bool victims_have(const struct victims *victims, uint32_t id);

// Does nothing if they have it.
void victims_add(struct victims *victims, uint32_t id);

// The domains that still have a node.
struct victims victims_all_domains(struct run *run);

// Picks up to `count` domains that are neither the shelter's nor in `taken`, and adds them to it.
// Returns their nodes: all of them if `whole`, and otherwise some.
struct victims victims_pick(struct run *run, uint32_t count, bool whole, struct victims *taken);

// The same, for one node of one domain. There must be a domain left.
uint32_t victims_pick_node(struct run *run, struct victims *taken);

struct victims victims_drives_of(struct run *run, uint32_t node);
uint32_t victims_pick_drive(struct run *run, uint32_t node);
