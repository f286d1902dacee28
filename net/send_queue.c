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

void send_queue_append(struct send_queue *queue, const struct payload *payload)
{
    const struct slice *slices = payload_slices(payload);
    for (size_t i = 0; i < payload->count; i++) {
        if (slices[i].size == 0) {
            continue;
        }
        if (queue->count == queue->capacity) {
            grow(queue);
        }
        *send_queue_at(queue, queue->count++) = slice_share(slices[i], 0, slices[i].size);
        queue->size_bytes += slices[i].size;
    }
}

size_t send_queue_drop(struct send_queue *queue, size_t size)
{
    ASSERT(size <= queue->size_bytes);
    queue->size_bytes -= size;
    size_t dropped = 0;
    while (size > 0) {
        struct slice *oldest = send_queue_at(queue, 0);
        if (size < oldest->size) {
            oldest->data += size;
            oldest->size -= size;
            break;
        }
        size -= oldest->size;
        slice_release(oldest);
        queue->first++;
        queue->count--;
        dropped++;
    }
    return dropped;
}

void send_queue_release(struct send_queue *queue)
{
    send_queue_drop(queue, queue->size_bytes);
    free(queue->ring);
    *queue = (struct send_queue){0};
}
