// Carries out a plan across shards, atomically: two-phase commit that presumes abort.
//
//   1. The planner reads what it needs, holding no locks.
//   2. The other shards prepare their steps (fs/shard/names/participant.h).
//   3. One transaction here applies this shard's steps, stores the reply, and records the decision.
//   4. In the background, the others learn the decision, and then its record is deleted.
//
// A plan with no decision that is not in progress has been aborted. A participant that hears
// nothing asks. Nobody waits for a lock while holding one, so there is no deadlock: a conflict
// aborts the plan, and the planner starts again.
#pragma once

#include "fs/shard/names/plan.h"

// Adds the steps of a change to the operation's directory, or returns why there can be none.
// `*seen` is the inode that it found under the change's name, or 0.
typedef int (*planner)(struct operation *operation, struct plan *plan, uint64_t *seen,
                       void *argument);

// Runs the change as a mutation of the operation's directory, in which it concerns `name`.
int coordinator_run(struct operation *operation, const char *name, planner make_plan,
                    void *argument);

int serve_ask(struct operation *operation);

uint64_t coordinator_chore(struct shard *shard);
