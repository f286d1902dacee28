// Fibers' stacks. Those of a stopped machine serve the next, which saves faulting them in again.
#include <sys/mman.h>

#include "base/memory.h"
#include "tests/sim/world/internal.h"

#ifdef HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

#define GUARD_BYTES 4096

struct spare_stack {
    struct list_link link;
    void *stack;
    size_t size;
};

static struct list spares;

void *stacks_take(void *context, size_t size)
{
    struct list_link *link = list_take_first(&spares);
    if (link != NULL) {
        struct spare_stack *spare = CONTAINER_OF(link, struct spare_stack, link);
        void *stack = spare->stack;
        ASSERT(spare->size == size);
        free(spare);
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
    struct spare_stack *spare = MEMORY_NEW(struct spare_stack);
    spare->stack = stack;
    spare->size = size;
    list_append(&spares, &spare->link);
}
