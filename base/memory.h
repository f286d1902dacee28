// Heap memory. Every queue and cache is bounded, so running out is a bug, and these panic rather
// than return NULL. Release with free().
#pragma once

#include <stdlib.h>

#include "base/common.h"

#define MEMORY_NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

__attribute__((returns_nonnull)) void *memory_allocate(size_t size);
__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_duplicate(const void *bytes, size_t size);

// Makes room for element number `count` in an array that only this function has grown. The
// capacity is implied by the count, and doubles.
__attribute__((returns_nonnull)) void *memory_grow(void *array, size_t count, size_t size);
