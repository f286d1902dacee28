#include "base/timers.h"

#include "base/memory.h"

static void place(struct timers *timers, struct timer *timer, size_t position)
{
    timers->heap[position] = timer;
    timer->position = position;
}

// Puts the timer where it belongs, starting from the vacant `position`.
static void settle(struct timers *timers, struct timer *timer, size_t position)
{
    struct timer **heap = timers->heap;
    while (position > 1 && heap[position / 2]->deadline > timer->deadline) {
        place(timers, heap[position / 2], position);
        position /= 2;
    }
    for (size_t child = 2 * position; child <= timers->count; child = 2 * position) {
        if (child < timers->count && heap[child + 1]->deadline < heap[child]->deadline) {
            child++;
        }
        if (heap[child]->deadline >= timer->deadline) {
            break;
        }
        place(timers, heap[child], position);
        position = child;
    }
    place(timers, timer, position);
}

void timers_add(struct timers *timers, struct timer *timer, uint64_t deadline)
{
    ASSERT(timer->position == 0);
    timers->count++;
    if (timers->count >= timers->capacity) {
        timers->capacity = 2 * timers->count;
        timers->heap = memory_resize(timers->heap, timers->capacity, sizeof(struct timer *));
    }
    timer->deadline = deadline;
    settle(timers, timer, timers->count);
}

void timers_remove(struct timers *timers, struct timer *timer)
{
    if (timer->position == 0) {
        return;
    }
    struct timer *last = timers->heap[timers->count];
    timers->count--;
    if (last != timer) {
        settle(timers, last, timer->position);
    }
    timer->position = 0;
}

struct timer *timers_first(const struct timers *timers)
{
    return timers->count > 0 ? timers->heap[1] : NULL;
}

void timers_destroy(struct timers *timers)
{
    free(timers->heap);
    *timers = (struct timers){0};
}
