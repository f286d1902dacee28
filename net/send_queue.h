// Bytes that a stream has accepted and may not drop yet, held by reference. Zeroed, it is empty.
#pragma once

#include "base/buffer.h"

struct send_queue {
    struct slice *ring;
    size_t capacity; // a power of two
    size_t first;
    size_t count;
    size_t size_bytes;
};

// The oldest slice has index 0.
static inline struct slice *send_queue_at(const struct send_queue *queue, size_t index)
{
    return &queue->ring[(queue->first + index) & (queue->capacity - 1)];
}

// Takes references of its own.
void send_queue_append(struct send_queue *queue, const struct payload *payload);

// Drops the oldest `size` bytes. Returns the number of slices that went with them.
size_t send_queue_drop(struct send_queue *queue, size_t size);

// Drops everything, and frees the ring.
void send_queue_release(struct send_queue *queue);
