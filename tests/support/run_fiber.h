// Runs a test's body on a real reactor.
#pragma once

#include "base/fiber.h"

// Runs `function` in a fiber on the calling thread, and returns when it does. Fibers that it leaves
// behind never run again. The test fails if the reactor cannot start.
void run_fiber(fiber_function function, void *argument);

// A TEST() whose whole body runs in such a fiber.
#define FIBER_TEST(name)                                                                           \
    static void fiber_body_##name(void *unused);                                                   \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_fiber(fiber_body_##name, NULL);                                                        \
    }                                                                                              \
    static void fiber_body_##name(void *unused)
