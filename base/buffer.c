#include "base/buffer.h"

#include <string.h>

#include "base/core_private.h"
#include "base/memory.h"

// Pooling would hide a use after release from the sanitizer.
#ifdef HAS_ADDRESS_SANITIZER
#define POOL_BYTES_MAX 0
#else
#define POOL_BYTES_MAX (32 * MIB)
#endif

struct buffer {
    atomic_uint references;
    unsigned size_class; // BUFFER_CLASS_COUNT if it is never pooled
    uint8_t *aligned;    // within `bytes`; NULL for a small buffer
    struct list_link link;
    uint8_t bytes[];
};

// Classes hold 1, 2, 3, 4, 6, 8, 12, 16... blocks.
static size_t class_bytes(unsigned size_class)
{
    if (size_class == 0) {
        return BLOCK_BYTES;
    }
    size_t base = size_class % 2 == 1 ? 2 : 3;
    return (base * BLOCK_BYTES) << ((size_class - 1) / 2);
}

static struct buffer *take_aligned(size_t size)
{
    unsigned size_class = 0;
    while (size_class < BUFFER_CLASS_COUNT && class_bytes(size_class) < size) {
        size_class++;
    }
    bool pooled = size_class < BUFFER_CLASS_COUNT;
    struct core *core = core_current();

    if (pooled && core != NULL && !list_is_empty(&core->buffers->idle[size_class])) {
        core->buffers->idle_bytes -= class_bytes(size_class);
        return CONTAINER_OF(list_take_last(&core->buffers->idle[size_class]), struct buffer, link);
    }
    // Not aligned_alloc(): in mimalloc 3.0, freeing such blocks from another thread has been
    // unsound.
    size_t capacity = pooled ? class_bytes(size_class) : round_up(size, BLOCK_BYTES);
    struct buffer *buffer = memory_allocate(sizeof *buffer + BLOCK_BYTES + capacity);
    buffer->size_class = size_class;
    buffer->aligned = buffer->bytes + (-(uintptr_t)buffer->bytes % BLOCK_BYTES);
    return buffer;
}

static void buffer_retire(struct buffer *buffer)
{
    struct core *core = core_current();

    if (buffer->size_class == BUFFER_CLASS_COUNT || core == NULL ||
        core->buffers->idle_bytes + class_bytes(buffer->size_class) >
            POOL_BYTES_MAX - core->buffers->forgone_bytes) {
        free(buffer);
        return;
    }
    core->buffers->idle_bytes += class_bytes(buffer->size_class);
    list_append(&core->buffers->idle[buffer->size_class], &buffer->link);
}

void buffer_pool_limit(size_t idle_bytes)
{
    core_current()->own_buffers.forgone_bytes =
        POOL_BYTES_MAX - min_u64(idle_bytes, POOL_BYTES_MAX);
}

void buffer_pool_destroy(struct buffer_pool *pool)
{
    for (size_t i = 0; i < BUFFER_CLASS_COUNT; i++) {
        LIST_FOR_EACH_SAFE (link, &pool->idle[i]) {
            free(CONTAINER_OF(link, struct buffer, link));
        }
    }
}

struct slice slice_allocate(size_t size)
{
    struct slice slice = {.size = size};

    if (size >= BLOCK_BYTES) {
        slice.buffer = take_aligned(size);
        slice.data = slice.buffer->aligned;
    } else {
        slice.buffer = memory_allocate(sizeof(struct buffer) + size);
        slice.buffer->size_class = BUFFER_CLASS_COUNT;
        slice.buffer->aligned = NULL;
        slice.data = slice.buffer->bytes;
    }
    atomic_init(&slice.buffer->references, 1);
    return slice;
}

struct slice slice_copy(const void *bytes, size_t size)
{
    struct slice slice = slice_allocate(size);
    if (size > 0) {
        memcpy(slice.data, bytes, size);
    }
    return slice;
}

struct slice slice_share(struct slice slice, size_t offset, size_t size)
{
    ASSERT(offset <= slice.size && size <= slice.size - offset);
    if (slice.buffer == NULL) {
        ASSERT(size == 0);
        return (struct slice){0};
    }
    atomic_fetch_add_explicit(&slice.buffer->references, 1, memory_order_relaxed);
    return (struct slice){.buffer = slice.buffer, .data = slice.data + offset, .size = size};
}

void slice_release(struct slice *slice)
{
    struct buffer *buffer = slice->buffer;

    *slice = (struct slice){0};
    if (buffer != NULL &&
        atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1) {
        buffer_retire(buffer);
    }
}

bool slice_is_sole_owner(struct slice slice)
{
    return slice.buffer != NULL &&
           atomic_load_explicit(&slice.buffer->references, memory_order_acquire) == 1;
}
