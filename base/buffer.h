// Payloads travel by reference: counted buffers, slices of them, and lists of slices.
//
// Buffers come from the current core's pools, and any core may release them. Bytes that have been
// shared are never changed.
#pragma once

#include "base/common.h"

struct buffer;

// Lowers the bytes of idle buffers that the current core keeps, from 32 MiB.
void buffer_pool_limit(size_t idle_bytes);

// A range of a buffer, holding one reference to it. A zeroed slice is empty, and can be released.
struct slice {
    struct buffer *buffer;
    uint8_t *data;
    size_t size;
};

// Returns uninitialized bytes. BLOCK_BYTES or more are aligned to BLOCK_BYTES.
struct slice slice_allocate(size_t size);
struct slice slice_copy(const void *bytes, size_t size);

// Returns a new reference to part of `slice`.
struct slice slice_share(struct slice slice, size_t offset, size_t size);

// Drops the reference, and zeroes the slice.
void slice_release(struct slice *slice);

// Whether no other slice refers to the same buffer, so that its bytes may be used again.
bool slice_is_sole_owner(struct slice slice);

#define PAYLOAD_INLINE_SLICES 4

// Bytes in several slices. A zeroed payload is empty. Assignment moves it.
struct payload {
    size_t size;
    size_t count;
    struct slice *spilled;
    struct slice few[PAYLOAD_INLINE_SLICES];
};

static inline const struct slice *payload_slices(const struct payload *payload)
{
    return payload->spilled != NULL ? payload->spilled : payload->few;
}

// Takes over the slice's reference.
void payload_append(struct payload *payload, struct slice slice);

// Appends new references to a range of `source`.
void payload_append_range(struct payload *payload, const struct payload *source, size_t offset,
                          size_t size);
void payload_append_zeros(struct payload *payload, size_t size);
void payload_copy_out(const struct payload *payload, size_t offset, void *into, size_t size);

// Returns a range as one slice: a reference where it already is one, and otherwise a copy.
struct slice payload_flatten(const struct payload *payload, size_t offset, size_t size);

// Drops all references, and leaves the payload empty.
void payload_release(struct payload *payload);
