// The libFuzzer program of one target, which the linker names as `fuzz_target`.
//
// Usage: TARGET --seeds FOLDER     writes the seeds
//        TARGET ARGUMENT...        as any libFuzzer program
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "tests/fuzz/cluster.h"
#include "tests/support/test.h"

// A pool may grow once or twice. An input that grows the heap this often in a row leaks.
#define LEAK_RUNS 8

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8_t *bytes, size_t size));
size_t __sanitizer_get_current_allocated_bytes(void);
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

extern const struct fuzz_target fuzz_target;

struct arguments {
    int count;
    char **items;
};

// Fibers' fake stacks are slow to switch, and a large quarantine is slow to fault in.
const char *__asan_default_options(void)
{
    return "detect_stack_use_after_return=0:quarantine_size_mb=32:malloc_context_size=8";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

// LeakSanitizer is off in the simulator, so this does its job.
static int run_input(const uint8_t *bytes, size_t size)
{
    for (int run = 0; run < LEAK_RUNS; run++) {
        size_t before = __sanitizer_get_current_allocated_bytes();
        const struct fuzz_mode *mode = fuzz_run(&fuzz_target, bytes, size);

        if (fuzz_cluster_is_last()) {
            raise(SIGUSR1); // libFuzzer then ends in good order
        }
        if (mode == NULL) {
            return -1; // keeps it out of the corpus
        }
        if (mode->keeps_state || __sanitizer_get_current_allocated_bytes() <= before) {
            return 0;
        }
    }
    panic(__FILE__, __LINE__, "an input leaks memory");
}

static void save_seed(void *folder, const uint8_t *bytes, size_t size)
{
    static const uint8_t key[HASH_KEY_BYTES];
    char path[4096];

    snprintf(path, sizeof path, "%s/seed-%s-%016llx", (const char *)folder,
             fuzz_target.modes[bytes[0]].name, (unsigned long long)hash_keyed(key, bytes, size));
    FILE *file = fopen(path, "w");
    CHECK(file != NULL);
    CHECK_EQ(fwrite(bytes, 1, size, file), size);
    CHECK_EQ(fclose(file), 0);
}

static void start(void *argument)
{
    struct arguments *arguments = argument;

    if (arguments->count == 3 && strcmp(arguments->items[1], "--seeds") == 0) {
        fuzz_make_seeds(&fuzz_target, save_seed, arguments->items[2]);
        return;
    }
    // libFuzzer saves an input only if failures reach its own handlers.
    signal(SIGABRT, SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    test_on_failure(abort);
    LLVMFuzzerRunDriver(&arguments->count, &arguments->items, run_input);
}

int main(int argc, char **argv)
{
    fuzz_enter(start, &(struct arguments){argc, argv});
    return 0;
}
