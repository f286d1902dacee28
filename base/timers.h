// Deadlines in a binary heap, earliest first. A zeroed set is empty.
#pragma once

#include "base/common.h"

struct timer {
    uint64_t deadline;
    size_t position; // in the heap, counted from 1; 0 while it is not set
};

struct timers {
    struct timer **heap;
    size_t count;
    size_t capacity;
};

void timers_add(struct timers *timers, struct timer *timer, uint64_t deadline);

// It does nothing to a timer that is not set.
void timers_remove(struct timers *timers, struct timer *timer);

// The earliest timer, or NULL.
struct timer *timers_first(const struct timers *timers);

void timers_destroy(struct timers *timers);
