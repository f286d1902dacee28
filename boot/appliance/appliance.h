// The life of PID 1, up to where boot/life.h takes over. docs/rack.md follows it step by step.
#pragma once

#include "base/common.h"

// Whether the kernel started this process from an image. PID 1 of a container is not that.
bool appliance_is_init(const char *program_name);

// Trouble that waiting cannot mend stays on the console, since a reboot would only hide it.
_Noreturn void appliance_main(void);
