// A core: one scheduler of fibers, driven by its world.
//
// On real machines a thread drives one core (kernel_glue/reactor.h). The simulator drives every
// core of a cluster from one thread. State has one owning core, and other cores reach it through
// core_call(). Nodes are crash-only: they end by the end of their process.
#pragma once

#include "base/fiber.h"
#include "base/log.h"

// What a core needs from outside. Each function gets the `context` given to core_create().
struct world {
    uint64_t (*monotonic_ns)(void *context);
    uint64_t (*wall_ns)(void *context);
    void (*entropy)(void *context, void *into, size_t size);
    // Called from any thread: core_run() must be called again soon, even if it is running now.
    void (*wake)(void *context);
    void (*log)(void *context, enum log_level level, const char *line);
    // Returns the lowest address of a stack that has a guard page below it.
    void *(*stack_create)(void *context, size_t size);
    void (*stack_destroy)(void *context, void *stack, size_t size);
};

struct core;

// `index` counts the cores of one node from 0.
struct core *core_create(const struct world *world, void *context, uint32_t index);

// For cores that one thread runs: makes a new core use the pools of one that will outlast it.
void core_share_buffers(struct core *core, struct core *lender);

// Frees the core and its stacks. Its fibers never run again, and what they hold is not released.
void core_destroy(struct core *core);

// Makes `core` current for this thread, and returns the core that was. A world enters a core before
// it runs the core or wakes any of its fibers. NULL leaves.
struct core *core_enter(struct core *core);

// The current core, or NULL.
struct core *core_current(void);
uint32_t core_index(const struct core *core);
void *core_world_context(const struct core *core);

// One turn of the current core: takes its mail, fires its timers, and runs fibers until none is
// ready or the turn has grown long. Returns the monotonic time at which it next has work: 0 for at
// once, or NEVER. The world then submits and collects I/O.
uint64_t core_run(struct core *core);

// Starts a fiber on `target`. Any thread may call it, on a core or not.
void core_post(struct core *target, fiber_function function, void *argument);

// Runs `function` in a fiber on `target` and waits for it. On `target` itself it is a plain call.
void core_call(struct core *target, fiber_function function, void *argument);
