// Random numbers. All come from the core's world, so a simulated run replays from its seed.
#pragma once

#include "base/common.h"

// A fast generator, not for secrets. Any state is a valid seed.
struct random {
    uint64_t state;
};

uint64_t random_next(struct random *random);

// Returns a number below `limit`, which is not 0.
uint64_t random_below(struct random *random, uint64_t limit);

// The current core's generator.
struct random *random_of_core(void);

// Bytes fit for keys and identities, from the current core's world.
void random_secret(void *into, size_t size);
