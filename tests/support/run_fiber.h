// Runs a test's body on a real reactor.
#pragma once

#include "base/fiber.h"

// Runs `function` in a fiber on the calling thread, and returns when it does. Fibers that it leaves
// behind never run again. The test fails if the reactor cannot start.
void run_fiber(fiber_function function, void *argument);
