// Runs each target's seeds, and the inputs that once found a fault, under gcc's sanitizers.
#include <glob.h>
#include <stdio.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/test.h"

#define INPUT_BYTES_MAX (16 * KIB)

static void run_input(void *target, const uint8_t *bytes, size_t size)
{
    CHECK(fuzz_run(target, bytes, size) != NULL);
}

static void run_saved(void *argument)
{
    const struct fuzz_target *target = argument;
    char pattern[64];
    glob_t files = {0};

    snprintf(pattern, sizeof pattern, "tests/fuzz/corpus/%s/*", target->name);
    int status = glob(pattern, 0, NULL, &files);
    CHECK(status == 0 || status == GLOB_NOMATCH);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        uint8_t bytes[INPUT_BYTES_MAX];
        FILE *file = fopen(files.gl_pathv[i], "r");

        CHECK(file != NULL);
        size_t size = fread(bytes, 1, sizeof bytes, file);
        CHECK_EQ(fclose(file), 0);
        log_info("%s", files.gl_pathv[i]);
        run_input(argument, bytes, size);
    }
    globfree(&files);
}

static void replay(void *target)
{
    run_saved(target);
    fuzz_make_seeds(target, run_input, target);
}

TEST(config_inputs_cause_no_fault)
{
    fuzz_enter(replay, (void *)&fuzz_config);
}

TEST(http_inputs_cause_no_fault)
{
    fuzz_enter(replay, (void *)&fuzz_http);
}

TEST(nfs_inputs_cause_no_fault)
{
    fuzz_enter(replay, (void *)&fuzz_nfs);
}

TEST(rpc_inputs_cause_no_fault)
{
    fuzz_enter(replay, (void *)&fuzz_rpc);
}

TEST(disk_inputs_cause_no_fault)
{
    fuzz_enter(replay, (void *)&fuzz_disk);
}
