// The time, as the current core's world tells it.
#pragma once

#include "base/common.h"

// Nanoseconds that never go back, and that go on while the node is paused.
uint64_t clock_now(void);

// Nanoseconds since 1970. It can jump, so no safety rests on it.
uint64_t clock_wall(void);
