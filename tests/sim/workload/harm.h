// Faults that pass, and their mending.
#pragma once

#include "tests/sim/workload/victims.h"

// Gives the run its own taste in harms. Call it first.
void harm_prepare(struct run *run);

// Each node crashes, loses power, hangs, is cut off, or has a drive that fails.
void harm_nodes(struct run *run, const struct victims *nodes);

// The same, in up to `count` domains, chosen as by victims_pick().
void harm_domains(struct run *run, uint32_t count, struct victims *taken);

// Cuts the power of whole domains, chosen likewise.
void harm_cut_power(struct run *run, uint32_t count, struct victims *taken);
void harm_black_out(struct run *run);

void harm_split_network(struct run *run);

// A node is deaf, mute, or out of touch with some others; or its MTU is wrong; or its links flap.
void harm_links(struct run *run, uint32_t node);

// Connections reset, a drive turns a little slow, or a wall clock jumps.
void harm_annoy(struct run *run);

// Ends all of these. Nodes start in the background, so the next fault may strike while they do.
void harm_mend(struct run *run);
void harm_await_starts(struct run *run);

// Waits for those starts, and until the cluster is healthy.
void harm_settle(struct run *run);
