// The episodes that leave lasting marks. Each begins and ends with a healthy cluster, and never
// lets more than m domains be hurt at once, so the cluster must serve throughout.
#pragma once

#include "tests/sim/workload/run.h"

// Drives rot, and lose and misdirect writes. Their domains count as hurt until a scrub has ended.
void episode_damage(struct run *run);

// Nodes and drives go for good. Their domains count as hurt until the status says otherwise, and
// then more may go.
void episode_loss(struct run *run);

// The operator adds, drains, replaces or moves a node or a drive.
void episode_upkeep(struct run *run);

// The cluster fills up, and recovers.
void episode_fullness(struct run *run);

// Waits until the map has removed the node, or the drive if that is not 0.
void episode_await_removal(struct run *run, uint32_t node, uint32_t drive);
