#include "base/random.h"

#include "base/core_private.h"
#include "base/hash.h"

// SplitMix64.
uint64_t random_next(struct random *random)
{
    random->state += 0x9e3779b97f4a7c15;
    return hash_mix(random->state);
}

uint64_t random_below(struct random *random, uint64_t limit)
{
    ASSERT(limit > 0);
    return (uint64_t)((unsigned __int128)random_next(random) * limit >> 64);
}

struct random *random_of_core(void)
{
    return &core_current()->random;
}

void random_secret(void *into, size_t size)
{
    const struct core *core = core_current();
    core->world->entropy(core->context, into, size);
}
