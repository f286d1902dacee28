#include <string.h>

#include "base/buffer.h"
#include "base/memory.h"

static struct slice *slices_of(struct payload *payload)
{
    return payload->spilled != NULL ? payload->spilled : payload->few;
}

void payload_append(struct payload *payload, struct slice slice)
{
    if (slice.size == 0) {
        slice_release(&slice);
        return;
    }
    payload->size += slice.size;
    if (payload->count > 0) {
        struct slice *last = &slices_of(payload)[payload->count - 1];
        if (last->buffer == slice.buffer && last->data + last->size == slice.data) {
            last->size += slice.size;
            slice_release(&slice);
            return;
        }
    }
    if (payload->count >= PAYLOAD_INLINE_SLICES) {
        payload->spilled = memory_grow(payload->spilled, payload->count, sizeof slice);
    }
    if (payload->count == PAYLOAD_INLINE_SLICES) {
        memcpy(payload->spilled, payload->few, sizeof payload->few);
    }
    slices_of(payload)[payload->count++] = slice;
}

// Returns the slice that holds byte `*offset`, and makes the offset relative to it.
static const struct slice *seek(const struct payload *payload, size_t *offset, size_t size)
{
    const struct slice *slice = payload_slices(payload);

    ASSERT(*offset <= payload->size && size <= payload->size - *offset);
    while (size > 0 && *offset >= slice->size) {
        *offset -= slice->size;
        slice++;
    }
    return slice;
}

void payload_append_range(struct payload *payload, const struct payload *source, size_t offset,
                          size_t size)
{
    for (const struct slice *slice = seek(source, &offset, size); size > 0; slice++) {
        size_t part = min_u64(size, slice->size - offset);
        payload_append(payload, slice_share(*slice, offset, part));
        size -= part;
        offset = 0;
    }
}

void payload_append_zeros(struct payload *payload, size_t size)
{
    if (size > 0) {
        struct slice zeros = slice_allocate(size);
        memset(zeros.data, 0, size);
        payload_append(payload, zeros);
    }
}

void payload_copy_out(const struct payload *payload, size_t offset, void *into, size_t size)
{
    uint8_t *next = into;

    for (const struct slice *slice = seek(payload, &offset, size); size > 0; slice++) {
        size_t part = min_u64(size, slice->size - offset);
        memcpy(next, slice->data + offset, part);
        next += part;
        size -= part;
        offset = 0;
    }
}

struct slice payload_flatten(const struct payload *payload, size_t offset, size_t size)
{
    size_t within = offset;
    const struct slice *first = seek(payload, &within, size);

    if (size == 0) {
        return (struct slice){0};
    }
    if (size <= first->size - within) {
        return slice_share(*first, within, size);
    }
    struct slice copy = slice_allocate(size);
    payload_copy_out(payload, offset, copy.data, size);
    return copy;
}

void payload_release(struct payload *payload)
{
    for (size_t i = 0; i < payload->count; i++) {
        slice_release(&slices_of(payload)[i]);
    }
    free(payload->spilled);
    payload->spilled = NULL;
    payload->count = 0;
    payload->size = 0;
}
