#include "base/memory.h"

#include <string.h>

static void *checked(void *memory)
{
    if (memory == NULL) {
        panic(__FILE__, __LINE__, "out of memory");
    }
    return memory;
}

void *memory_allocate(size_t size)
{
    return checked(malloc(max_u64(size, 1)));
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(max_u64(count, 1), max_u64(size, 1)));
}

void *memory_resize(void *old, size_t count, size_t size)
{
    size_t bytes;
    ASSERT(!__builtin_mul_overflow(count, size, &bytes));
    return checked(realloc(old, max_u64(bytes, 1)));
}

void *memory_duplicate(const void *bytes, size_t size)
{
    void *copy = memory_allocate(size);
    return size > 0 ? memcpy(copy, bytes, size) : copy;
}

void *memory_grow(void *array, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    if (array != NULL && !full) {
        return array;
    }
    size_t capacity = 1;
    while (capacity <= count) {
        capacity *= 2;
    }
    return memory_resize(array, capacity, size);
}
