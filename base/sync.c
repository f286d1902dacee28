#include "base/sync.h"

#include "base/core_private.h"

struct waiter {
    struct list_link link;
    struct fiber *fiber;
    uint64_t amount; // wanted from a semaphore
    bool woken;
};

static bool wait_in(struct list *waiters, uint64_t amount, uint64_t deadline)
{
    struct waiter waiter = {.fiber = fiber_current(), .amount = amount};

    list_append(waiters, &waiter.link);
    while (!waiter.woken) {
        if (!fiber_park(deadline) && !waiter.woken) {
            list_remove(waiters, &waiter.link);
            return false;
        }
    }
    return true; // NOLINT(clang-analyzer-core.StackAddressEscape): the waker unlinked the waiter
}

static void wake_first(struct list *waiters)
{
    struct waiter *waiter = CONTAINER_OF(list_take_first(waiters), struct waiter, link);
    waiter->woken = true;
    fiber_unpark(waiter->fiber);
}

void waitlist_wait(struct waitlist *waitlist)
{
    wait_in(&waitlist->waiters, 0, NEVER);
}

bool waitlist_wait_until(struct waitlist *waitlist, uint64_t deadline)
{
    return wait_in(&waitlist->waiters, 0, deadline);
}

void waitlist_wake_one(struct waitlist *waitlist)
{
    if (!list_is_empty(&waitlist->waiters)) {
        wake_first(&waitlist->waiters);
    }
}

void waitlist_wake_all(struct waitlist *waitlist)
{
    while (!list_is_empty(&waitlist->waiters)) {
        wake_first(&waitlist->waiters);
    }
}

void semaphore_acquire(struct semaphore *semaphore, uint64_t amount)
{
    if (list_is_empty(&semaphore->waiters) && amount <= semaphore->available) {
        semaphore->available -= amount;
    } else {
        wait_in(&semaphore->waiters, amount, NEVER);
    }
}

void semaphore_release(struct semaphore *semaphore, uint64_t amount)
{
    semaphore->available += amount;
    while (!list_is_empty(&semaphore->waiters)) {
        uint64_t wanted = CONTAINER_OF(semaphore->waiters.first, struct waiter, link)->amount;
        if (wanted > semaphore->available) {
            break;
        }
        semaphore->available -= wanted;
        wake_first(&semaphore->waiters);
    }
}

void mutex_lock(struct mutex *mutex)
{
    if (mutex->locked) {
        waitlist_wait(&mutex->waitlist);
    }
    mutex->locked = true;
}

void mutex_unlock(struct mutex *mutex)
{
    ASSERT(mutex->locked);
    // The lock passes straight to the first waiter, so that none starves.
    mutex->locked = !list_is_empty(&mutex->waitlist.waiters);
    waitlist_wake_one(&mutex->waitlist);
}

void fiber_group_enter(struct fiber_group *group)
{
    group->running++;
}

void fiber_group_leave(struct fiber_group *group)
{
    group->running--;
    if (group->running == 0) {
        waitlist_wake_all(&group->finished);
    }
}

struct member {
    struct fiber_group *group;
    fiber_function function;
    void *argument;
};

static void run_member(void *argument)
{
    const struct member *member = argument;
    member->function(member->argument);
    fiber_group_leave(member->group);
}

void fiber_group_spawn(struct fiber_group *group, fiber_function function, void *argument)
{
    struct member member = {group, function, argument};
    fiber_group_enter(group);
    fiber_spawn_with_copy(run_member, &member, sizeof member);
}

void fiber_group_wait(struct fiber_group *group)
{
    while (group->running > 0) {
        waitlist_wait(&group->finished);
    }
}

void fiber_for_each(fiber_function function, void *items, size_t count, size_t item_size)
{
    struct fiber_group group = {0};

    for (size_t i = 1; i < count; i++) {
        fiber_group_spawn(&group, function, (uint8_t *)items + i * item_size);
    }
    if (count > 0) {
        function(items);
    }
    fiber_group_wait(&group);
}

void event_raise(struct event *event)
{
    event->raised = true;
    waitlist_wake_all(&event->waitlist);
}

bool event_wait_until(struct event *event, uint64_t deadline)
{
    bool raised = event->raised || waitlist_wait_until(&event->waitlist, deadline);
    event->raised = false;
    return raised;
}
