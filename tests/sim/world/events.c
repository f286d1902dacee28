#include "tests/sim/world/events.h"

#include "base/memory.h"

static bool is_before(const struct sim_event *a, const struct sim_event *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void put(struct sim_event_queue *queue, struct sim_event *event, size_t place)
{
    queue->heap[place] = event;
    event->place = place;
}

// Puts the event where it belongs, starting from a vacant place.
static void settle(struct sim_event_queue *queue, struct sim_event *event, size_t place)
{
    while (place > 1 && is_before(event, queue->heap[place / 2])) {
        put(queue, queue->heap[place / 2], place);
        place /= 2;
    }
    for (size_t child = 2 * place; child <= queue->count; child = 2 * place) {
        if (child < queue->count && is_before(queue->heap[child + 1], queue->heap[child])) {
            child++;
        }
        if (!is_before(queue->heap[child], event)) {
            break;
        }
        put(queue, queue->heap[child], place);
        place = child;
    }
    put(queue, event, place);
}

void sim_event_schedule(struct sim_event_queue *queue, struct sim_event *event, uint64_t time)
{
    if (event->place != 0 && event->time <= time) {
        return;
    }
    if (event->place == 0) {
        event->place = ++queue->count;
        if (queue->count >= queue->capacity) {
            queue->capacity = 2 * queue->count;
            queue->heap = memory_resize(queue->heap, queue->capacity, sizeof *queue->heap);
        }
    }
    event->time = time;
    event->order = queue->next_order++;
    settle(queue, event, event->place);
}

void sim_event_cancel(struct sim_event_queue *queue, struct sim_event *event)
{
    if (event->place == 0) {
        return;
    }
    struct sim_event *last = queue->heap[queue->count--];
    if (last != event) {
        settle(queue, last, event->place);
    }
    event->place = 0;
}

struct sim_event *sim_event_take(struct sim_event_queue *queue)
{
    if (queue->count == 0) {
        return NULL;
    }
    struct sim_event *event = queue->heap[1];
    sim_event_cancel(queue, event);
    return event;
}
