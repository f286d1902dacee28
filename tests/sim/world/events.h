// The queue of what will happen: a binary heap, by time and then by order of scheduling.
#pragma once

#include "base/common.h"

// It lives inside the thing that it acts on, and never on a fiber's stack. Set `fire` before use.
struct event {
    void (*fire)(struct event *event);
    uint64_t time;
    uint64_t order;
    size_t place; // in the heap, counted from 1; 0 while it is not scheduled
};

struct event_queue {
    struct event **heap;
    size_t count;
    size_t capacity;
    uint64_t next_order;
};

// An event that is already scheduled keeps the earlier of its two times.
void event_schedule(struct event_queue *queue, struct event *event, uint64_t time);
void event_cancel(struct event_queue *queue, struct event *event);

// Removes and returns the earliest event, or NULL.
struct event *event_take(struct event_queue *queue);
