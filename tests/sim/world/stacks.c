// Fibers' stacks, all of one size. Those of a stopped machine serve the next, which saves faulting
// them in again.
#include <sys/mman.h>

#include "tests/sim/world/internal.h"

#ifdef HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

#define GUARD_BYTES 4096
#define STACKS_MAX (1 << 20)

// They outlast a run, and so are not on its heap.
static void *spares[STACKS_MAX];
static size_t spare_count;

void *stacks_take(void *context, size_t size)
{
    if (spare_count > 0) {
        void *stack = spares[--spare_count];
        ASAN_UNPOISON_MEMORY_REGION(stack, size);
        return stack;
    }

    uint8_t *mapping = mmap(NULL, GUARD_BYTES + size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0) {
        sim_fail("cannot map another fiber's stack: %s", strerror(errno));
    }
    return mapping + GUARD_BYTES;
}

void stacks_give_back(void *context, void *stack, size_t size)
{
    ASAN_POISON_MEMORY_REGION(stack, size);
    ASSERT(spare_count < STACKS_MAX);
    spares[spare_count++] = stack;
}
