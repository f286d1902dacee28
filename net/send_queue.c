#include "net/send_queue.h"

#include "base/memory.h"

#define FIRST_CAPACITY 8

static void grow(struct send_queue *queue)
{
    size_t capacity = max_u64(FIRST_CAPACITY, 2 * queue->capacity);
    struct slice *ring = memory_zeroed(capacity, sizeof *ring);
    for (size_t i = 0; i < queue->count; i++) {
        ring[i] = *send_queue_at(queue, i);
    }
    free(queue->ring);
    queue->ring = ring;
    queue->capacity = capacity;
    queue->first = 0;
}

void send_queue_push(struct send_queue *queue, struct slice slice)
{
    if (queue->count == queue->capacity) {
        grow(queue);
    }
    *send_queue_at(queue, queue->count++) = slice;
    queue->size_bytes += slice.size;
}

void send_queue_append(struct send_queue *queue, const struct payload *payload)
{
    const struct slice *slices = payload_slices(payload);
    for (size_t i = 0; i < payload->count; i++) {
        if (slices[i].size > 0) {
            send_queue_push(queue, slice_share(slices[i], 0, slices[i].size));
        }
    }
}

struct slice send_queue_take(struct send_queue *queue, size_t size_max)
{
    ASSERT(queue->count > 0);
    struct slice *oldest = send_queue_at(queue, 0);
    struct slice taken = *oldest;
    if (size_max < oldest->size) {
        taken = slice_share(*oldest, 0, size_max);
        oldest->data += size_max;
        oldest->size -= size_max;
    } else {
        queue->first++;
        queue->count--;
    }
    queue->size_bytes -= taken.size;
    return taken;
}

void send_queue_drop(struct send_queue *queue, size_t size)
{
    while (size > 0) {
        struct slice taken = send_queue_take(queue, size);
        size -= taken.size;
        slice_release(&taken);
    }
}

void send_queue_release(struct send_queue *queue)
{
    send_queue_drop(queue, queue->size_bytes);
    free(queue->ring);
    *queue = (struct send_queue){0};
}
