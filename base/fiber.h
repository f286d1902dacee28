// Fibers: cooperative threads that never leave their core.
//
// A fiber runs until it blocks, so code between two blocking calls is atomic on its core. Stacks
// are pooled, and a spawn costs about as much as a malloc. Stacks hold 256 KiB.
#pragma once

#include "base/common.h"

struct fiber;

typedef void (*fiber_function)(void *argument);

// Starts a fiber on the current core. It first runs after the caller blocks.
void fiber_spawn(fiber_function function, void *argument);

// The running fiber, or NULL in a driver's callback.
struct fiber *fiber_current(void);

// Resumes in the core's next turn, after I/O has been collected. Long computations call it.
void fiber_yield(void);

// Resumes later in this turn, once no other fiber is ready. Whoever sends a batch calls it first,
// so that the batch holds all that this turn produces.
void fiber_gather(void);

void fiber_sleep(uint64_t duration);

// Blocks until fiber_unpark() or the monotonic `deadline`, which may be NEVER. Returns false on the
// deadline. Drivers use this pair; other code uses base/sync.h.
bool fiber_park(uint64_t deadline);

// Makes a parked fiber of the current core ready. It does nothing to one that is not parked.
void fiber_unpark(struct fiber *fiber);
