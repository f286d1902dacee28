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

// Whether a writer should wait before it adds more.
static inline bool send_queue_is_full(const struct send_queue *queue)
{
    return queue->size_bytes > 256 * KIB || queue->count > 1024;
}

// The oldest slice has index 0.
static inline struct slice *send_queue_at(const struct send_queue *queue, size_t index)
{
    return &queue->ring[(queue->first + index) & (queue->capacity - 1)];
}

// Takes references of its own.
void send_queue_append(struct send_queue *queue, const struct payload *payload);

// Takes over the reference of a slice that is not empty.
void send_queue_push(struct send_queue *queue, struct slice slice);

// Removes and returns the oldest slice, or its first `size_max` bytes.
struct slice send_queue_take(struct send_queue *queue, size_t size_max);

// Drops the oldest `size` bytes.
void send_queue_drop(struct send_queue *queue, size_t size);

// Drops everything, and frees the ring.
void send_queue_release(struct send_queue *queue);
