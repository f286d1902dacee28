// Ways for the fibers of one core to wait for each other. All are ready for use when zeroed.
#pragma once

#include "base/fiber.h"
#include "base/list.h"

// Like a condition variable: wait in a loop that checks the condition.
struct waitlist {
    struct list waiters;
};

void waitlist_wait(struct waitlist *waitlist);

// Returns false if the monotonic `deadline` came first.
bool waitlist_wait_until(struct waitlist *waitlist, uint64_t deadline);

// A woken fiber does not touch the list again, so the list may be freed straight after.
void waitlist_wake_one(struct waitlist *waitlist);
void waitlist_wake_all(struct waitlist *waitlist);

// A budget of requests or bytes, granted in order of arrival. Set `available` before use, and
// never ask for more than that.
struct semaphore {
    uint64_t available;
    struct list waiters;
};

void semaphore_acquire(struct semaphore *semaphore, uint64_t amount);
void semaphore_release(struct semaphore *semaphore, uint64_t amount);

// For state that must stay consistent across blocking calls.
struct mutex {
    bool locked;
    struct waitlist waitlist;
};

void mutex_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);

// Fibers that someone waits for.
struct fiber_group {
    size_t running;
    struct waitlist finished;
};

void fiber_group_spawn(struct fiber_group *group, fiber_function function, void *argument);
void fiber_group_wait(struct fiber_group *group);

// Counts the running fiber as a member for a while.
void fiber_group_enter(struct fiber_group *group);
void fiber_group_leave(struct fiber_group *group);

// Runs `function` on each of `count` items of `item_size` bytes, all at once, and waits for them.
void fiber_for_each(fiber_function function, void *items, size_t count, size_t item_size);

// Tells a background fiber that it has work. Raising it twice is the same as raising it once.
struct event {
    bool raised;
    struct waitlist waitlist;
};

void event_raise(struct event *event);

// Waits until it is raised or the monotonic `deadline` comes, and lowers it. Returns whether it
// was.
bool event_wait_until(struct event *event, uint64_t deadline);
