// The queue of what will happen: a binary heap, by time and then by order of scheduling.
#pragma once

#include "base/common.h"

// It lives inside the thing that it acts on, and never on a fiber's stack. Set `fire` before use.
struct sim_event {
    void (*fire)(struct sim_event *event);
    uint64_t time;
    uint64_t order;
    size_t place; // in the heap, counted from 1; 0 while it is not scheduled
};

struct sim_event_queue {
    struct sim_event **heap;
    size_t count;
    size_t capacity;
    uint64_t next_order;
};

// An event that is already scheduled keeps the earlier of its two times.
void sim_event_schedule(struct sim_event_queue *queue, struct sim_event *event, uint64_t time);
void sim_event_cancel(struct sim_event_queue *queue, struct sim_event *event);

// Removes and returns the earliest event, or NULL.
struct sim_event *sim_event_take(struct sim_event_queue *queue);
