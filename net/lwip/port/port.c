#include <malloc.h>

#include "base/memory.h"
#include "base/random.h"
#include "net/lwip/port/arch/cc.h"
#include "net/lwip/port/hooks.h"

static _Thread_local size_t allocated_bytes;

static void *count_allocation(void *memory)
{
    allocated_bytes += malloc_usable_size(memory);
    return memory;
}

void *lwip_port_allocate(size_t size)
{
    return count_allocation(memory_allocate(size));
}

void *lwip_port_allocate_zeroed(size_t count, size_t size)
{
    return count_allocation(memory_zeroed(count, size));
}

void lwip_port_free(void *memory)
{
    allocated_bytes -= malloc_usable_size(memory);
    free(memory);
}

size_t lwip_port_allocated_bytes(void)
{
    return allocated_bytes;
}

uint32_t lwip_port_random(void)
{
    return (uint32_t)random_next(random_of_core());
}

uint32_t lwip_port_secret(void)
{
    uint32_t secret;
    random_secret(&secret, sizeof secret);
    return secret;
}
