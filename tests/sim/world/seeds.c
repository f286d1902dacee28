// Runs in child processes, which take with them what stopped machines have leaked.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sim/world/sim.h"
#include "tests/support/test.h"

#define OUTPUT_BYTES_MAX (128 * KIB)

// Returns the child's wait status.
static int run_in_child(const struct sim_options *options, sim_driver driver, void *argument,
                        int output)
{
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        sim_run(options, driver, argument);
        fflush(NULL);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return status;
}

void sim_run_seeds(uint64_t count, sim_driver driver, void *argument)
{
    struct sim_options options = {.verbose = getenv("WEFT_SIM_VERBOSE") != NULL};
    const char *chosen = getenv("WEFT_SIM_SEED");
    if (chosen != NULL) {
        options.seed = strtoull(chosen, NULL, 10);
        sim_run(&options, driver, argument);
        return;
    }
#ifdef HAS_ADDRESS_SANITIZER
    count = min_u64(count, 1);
#endif
    for (options.seed = 1; options.seed <= count; options.seed++) {
        int status = run_in_child(&options, driver, argument, STDOUT_FILENO);
        if (status != 0) {
            test_fail(__FILE__, __LINE__, "seed %" PRIu64 " failed: %s", options.seed,
                      WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see above");
        }
    }
}

const char *sim_failure_of(uint64_t seed, sim_driver driver, void *argument)
{
    static char text[OUTPUT_BYTES_MAX];
    FILE *output = tmpfile();
    CHECK(output != NULL);
    int status =
        run_in_child(&(struct sim_options){.seed = seed}, driver, argument, fileno(output));
    ssize_t size = pread(fileno(output), text, sizeof text - 1, 0);
    CHECK(size >= 0);
    text[size] = '\0';
    fclose(output);
    return status != 0 ? text : NULL;
}
