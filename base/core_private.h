// The inside of a core, shared by the files of this folder.
#pragma once

#include <stdatomic.h>

#include "base/core.h"
#include "base/counters.h"
#include "base/list.h"
#include "base/random.h"
#include "base/timers.h"

#define BUFFER_CLASS_COUNT 24

struct buffer_pool {
    struct list idle[BUFFER_CLASS_COUNT];
    size_t idle_bytes;
    size_t forgone_bytes; // by which its limit has been lowered
};

struct scheduler {
    struct fiber *running;
    struct list ready;
    struct list gathering; // ready once nothing else is
    struct list yielded;   // ready in the next turn
    struct list idle;      // finished, and kept for their stacks
    struct list all;
    struct timers timers;
    void *stack_pointer; // the world's own, while a fiber runs
    const void *stack;
    size_t stack_bytes;
};

struct letter;

struct core {
    const struct world *world;
    void *context;
    uint32_t index;
    struct random random;
    struct scheduler scheduler;
    struct buffer_pool *buffers; // its own, unless it shares another's
    struct buffer_pool own_buffers;
    uint64_t counters[COUNTER_COUNT];
    _Atomic(struct letter *) mailbox; // newest first
};

// Runs one turn of the current core's fibers. Returns as core_run() does.
uint64_t scheduler_run(struct core *core);
void scheduler_destroy(struct core *core);

// Starts a fiber that holds `size` bytes of its own, a copy of `argument`, and is passed those.
void fiber_spawn_with_copy(fiber_function function, const void *argument, size_t size);

void buffer_pool_destroy(struct buffer_pool *pool);
