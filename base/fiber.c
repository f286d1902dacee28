// The scheduler. Control passes from the world's stack to one fiber and back, never between fibers.
#include "base/fiber.h"

#include <string.h>

#include "base/clock.h"
#include "base/core_private.h"
#include "base/memory.h"

#ifdef HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#define SANITIZER(call) call
#else
#define SANITIZER(call) ((void)0)
#endif

#define STACK_BYTES (256 * KIB)
#define IDLE_FIBERS_MAX 512
#define SWITCHES_PER_TURN_MAX 4096
#define SAVED_REGISTERS 6

struct fiber {
    struct list_link queued; // in one of the scheduler's queues, unless running or parked
    struct list_link known;
    struct timer timer;
    bool parked;
    bool timed_out;
    fiber_function function;
    void *argument;
    void *copy[4];
    void *stack;
    void *stack_pointer;
};

void fiber_switch(void **from, void *to);

static struct scheduler *current_scheduler(void)
{
    return &core_current()->scheduler;
}

// Returns when the scheduler resumes this fiber.
static void suspend(struct scheduler *scheduler)
{
    struct fiber *fiber = scheduler->running;
    __attribute__((unused)) void *shadow = NULL;

    ASSERT(fiber != NULL);
    SANITIZER(__sanitizer_start_switch_fiber(&shadow, scheduler->stack, scheduler->stack_bytes));
    fiber_switch(&fiber->stack_pointer, scheduler->stack_pointer);
    SANITIZER(__sanitizer_finish_switch_fiber(shadow, &scheduler->stack, &scheduler->stack_bytes));
}

static void suspend_in(struct scheduler *scheduler, struct list *queue)
{
    list_append(queue, &scheduler->running->queued);
    suspend(scheduler);
}

static void resume(struct scheduler *scheduler, struct fiber *fiber)
{
    __attribute__((unused)) void *shadow = NULL;

    scheduler->running = fiber;
    SANITIZER(__sanitizer_start_switch_fiber(&shadow, fiber->stack, STACK_BYTES));
    fiber_switch(&scheduler->stack_pointer, fiber->stack_pointer);
    SANITIZER(__sanitizer_finish_switch_fiber(shadow, NULL, NULL));
    scheduler->running = NULL;
}

// The bottom of every fiber's stack. One stack runs many functions in turn.
static _Noreturn void fiber_main(void)
{
    struct scheduler *scheduler = current_scheduler();
    struct fiber *fiber = scheduler->running;

    SANITIZER(__sanitizer_finish_switch_fiber(NULL, &scheduler->stack, &scheduler->stack_bytes));
    for (;;) {
        fiber->function(fiber->argument);
        suspend_in(scheduler, &scheduler->idle);
    }
}

static struct fiber *fiber_create(struct core *core)
{
    struct fiber *fiber = MEMORY_NEW(struct fiber);
    fiber->stack = core->world->stack_create(core->context, STACK_BYTES);
    list_append(&core->scheduler.all, &fiber->known);

    // Stacks start at staggered offsets, so that their hot ends do not share cache sets.
    size_t stagger_bytes = core->scheduler.all.count % 16 * 256;
    uintptr_t *top = (uintptr_t *)((uint8_t *)fiber->stack + STACK_BYTES - stagger_bytes);

    // What fiber_switch() pops, and then a null return address that ends backtraces.
    uintptr_t *frame = top - SAVED_REGISTERS - 2;
    memset(frame, 0, (SAVED_REGISTERS + 2) * sizeof *frame);
    frame[SAVED_REGISTERS] = (uintptr_t)fiber_main;
    fiber->stack_pointer = frame;
    return fiber;
}

static void fiber_destroy(struct core *core, struct fiber *fiber)
{
    list_remove(&core->scheduler.all, &fiber->known);
    SANITIZER(__asan_unpoison_memory_region(fiber->stack, STACK_BYTES));
    core->world->stack_destroy(core->context, fiber->stack, STACK_BYTES);
    free(fiber);
}

static struct fiber *fiber_start(fiber_function function)
{
    struct core *core = core_current();
    struct list_link *idle = list_take_last(&core->scheduler.idle);
    struct fiber *fiber = idle ? CONTAINER_OF(idle, struct fiber, queued) : fiber_create(core);

    fiber->function = function;
    list_append(&core->scheduler.ready, &fiber->queued);
    return fiber;
}

void fiber_spawn(fiber_function function, void *argument)
{
    fiber_start(function)->argument = argument;
}

void fiber_spawn_with_copy(fiber_function function, const void *argument, size_t size)
{
    struct fiber *fiber = fiber_start(function);
    ASSERT(size <= sizeof fiber->copy);
    fiber->argument = memcpy(fiber->copy, argument, size);
}

struct fiber *fiber_current(void)
{
    return core_current() != NULL ? current_scheduler()->running : NULL;
}

void fiber_yield(void)
{
    struct scheduler *scheduler = current_scheduler();
    suspend_in(scheduler, &scheduler->yielded);
}

void fiber_gather(void)
{
    struct scheduler *scheduler = current_scheduler();
    suspend_in(scheduler, &scheduler->gathering);
}

bool fiber_park(uint64_t deadline)
{
    struct scheduler *scheduler = current_scheduler();
    struct fiber *fiber = scheduler->running;

    ASSERT(fiber != NULL);
    fiber->parked = true;
    fiber->timed_out = false;
    if (deadline != NEVER) {
        timers_add(&scheduler->timers, &fiber->timer, deadline);
    }
    suspend(scheduler);
    return !fiber->timed_out;
}

void fiber_unpark(struct fiber *fiber)
{
    if (fiber->parked) {
        struct scheduler *scheduler = current_scheduler();
        fiber->parked = false;
        timers_remove(&scheduler->timers, &fiber->timer);
        list_append(&scheduler->ready, &fiber->queued);
    }
}

void fiber_sleep(uint64_t duration)
{
    uint64_t deadline = duration == NEVER ? NEVER : clock_now() + duration;
    while (fiber_park(deadline)) {
    }
}

static void fire_timers(struct scheduler *scheduler)
{
    struct timer *timer = timers_first(&scheduler->timers);
    uint64_t now = timer != NULL ? clock_now() : 0;

    while (timer != NULL && timer->deadline <= now) {
        struct fiber *fiber = CONTAINER_OF(timer, struct fiber, timer);
        fiber->timed_out = true;
        fiber_unpark(fiber);
        timer = timers_first(&scheduler->timers);
    }
}

static void make_all_ready(struct scheduler *scheduler, struct list *queue)
{
    while (!list_is_empty(queue)) {
        list_append(&scheduler->ready, list_take_first(queue));
    }
}

// Returns false if the turn grew too long first.
static bool run_until_all_block(struct scheduler *scheduler)
{
    for (int switches = 0; switches < SWITCHES_PER_TURN_MAX; switches++) {
        struct list_link *link = list_take_first(&scheduler->ready);
        if (link == NULL) {
            link = list_take_first(&scheduler->gathering);
        }
        if (link == NULL) {
            return true;
        }
        resume(scheduler, CONTAINER_OF(link, struct fiber, queued));
    }
    make_all_ready(scheduler, &scheduler->gathering);
    return false;
}

uint64_t scheduler_run(struct core *core)
{
    struct scheduler *scheduler = &core->scheduler;

    // Fibers that I/O has woken go first, so that a reply that has arrived beats its time-out.
    bool finished = run_until_all_block(scheduler);
    make_all_ready(scheduler, &scheduler->yielded);
    fire_timers(scheduler);
    finished = finished && run_until_all_block(scheduler);

    while (scheduler->idle.count > IDLE_FIBERS_MAX) {
        fiber_destroy(core, CONTAINER_OF(list_take_first(&scheduler->idle), struct fiber, queued));
    }
    if (!finished || !list_is_empty(&scheduler->yielded)) {
        return 0;
    }
    const struct timer *timer = timers_first(&scheduler->timers);
    return timer != NULL ? timer->deadline : NEVER;
}

void scheduler_destroy(struct core *core)
{
    LIST_FOR_EACH_SAFE (link, &core->scheduler.all) {
        fiber_destroy(core, CONTAINER_OF(link, struct fiber, known));
    }
    timers_destroy(&core->scheduler.timers);
}
