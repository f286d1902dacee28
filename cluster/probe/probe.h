// Finds the faults that heartbeats miss: broken links between nodes that both reach the leader,
// links that drop large frames, and nodes that flap. docs/failures.md gives the theory.
//
// Call these on core 0, unless they say otherwise.
#pragma once

#include "cluster/map.h"
#include "net/rpc.h"

#define PROBE_TEXT_BYTES 256

struct member;
struct probes;

struct probes *probes_create(struct member *member);

// On each core: answers probes, and follows up the calls of this rpc that fail.
void probes_attach(struct probes *probes, struct rpc *rpc);

void probes_start(struct probes *probes);

// ---- For the leader

void probes_hear_heartbeat(struct probes *probes, uint32_t node, uint64_t incarnation);

// Decides who is kept out, as of now. Returns false if another voter should lead instead.
bool probes_judge(struct probes *probes);

// Whether the last judgement wants this incarnation of the node down, although it is heard.
bool probes_keep_out(const struct probes *probes, uint32_t node, uint64_t incarnation);

// Words that follow "waiting for", or nothing if all is well.
void probes_explain(const struct probes *probes, char text[PROBE_TEXT_BYTES]);
