#include "tests/support/run_fiber.h"

#include "kernel_glue/reactor.h"
#include "tests/support/test.h"

void run_fiber(fiber_function function, void *argument)
{
    struct error error;
    if (reactor_run_fiber(NULL, function, argument, &error) != 0) {
        test_fail(__FILE__, __LINE__, "%s", error.message);
    }
}
