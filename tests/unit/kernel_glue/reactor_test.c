#include "kernel_glue/reactor.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sync.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

static void cancel_call(void *call)
{
    reactor_cancel(&((struct reactor_call *)call)->request);
}

static void read_a_pipe(void *unused)
{
    int ends[2];
    char byte = 0;
    struct reactor_call call;
    CHECK_EQ(pipe(ends), 0);

    uint64_t deadline = clock_now() + 5 * MILLISECOND;
    io_uring_prep_read(reactor_call_begin(&call), ends[0], &byte, 1, 0);
    CHECK_EQ(reactor_call_wait(&call, deadline), -ETIMEDOUT);
    CHECK(clock_now() >= deadline);

    io_uring_prep_read(reactor_call_begin(&call), ends[0], &byte, 1, 0);
    fiber_spawn(cancel_call, &call);
    CHECK_EQ(reactor_call_wait(&call, NEVER), -ECANCELED);

    CHECK_EQ(write(ends[1], "w", 1), 1);
    io_uring_prep_read(reactor_call_begin(&call), ends[0], &byte, 1, 0);
    CHECK_EQ(reactor_call_wait(&call, NEVER), 1);
    CHECK_EQ(byte, 'w');
}

TEST(a_call_ends_by_deadline_by_cancellation_or_with_its_result)
{
    run_fiber(read_a_pipe, NULL);
    CHECK(reactor_current() == NULL);
}

TEST(calls_work_with_big_entries)
{
    struct error error;
    struct reactor_options options = {.big_entries = true};
    CHECK_EQ(reactor_run_fiber(&options, read_a_pipe, NULL, &error), 0);
}

static void overfill_the_rings(void *unused)
{
    static struct reactor_call calls[20000];
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        io_uring_prep_nop(reactor_call_begin(&calls[i]));
    }
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        CHECK_EQ(reactor_call_wait(&calls[i], NEVER), 0);
    }
}

TEST(more_requests_than_the_rings_hold_all_complete)
{
    run_fiber(overfill_the_rings, NULL);
}

#define CORE_COUNT 4
#define CALL_COUNT 2000

static struct core *cores[CORE_COUNT];
static uint32_t visits[CORE_COUNT];

static void visit(void *unused)
{
    visits[core_index(core_current())]++;
}

static void visit_all(void *unused)
{
    for (uint32_t i = 0; i < CALL_COUNT; i++) {
        core_call(cores[i % CORE_COUNT], visit, NULL);
    }
}

static void tour_from(void *core)
{
    core_call(*(struct core **)core, visit_all, NULL);
}

static void tour_from_all(void *unused)
{
    fiber_for_each(tour_from, cores, CORE_COUNT, sizeof *cores);
}

static void check_tours(const struct reactor_options *options)
{
    struct error error;
    CHECK_EQ(reactor_start(options, CORE_COUNT, cores, &error), 0);
    run_fiber(tour_from_all, NULL);
    for (size_t i = 0; i < CORE_COUNT; i++) {
        CHECK_EQ(visits[i], CALL_COUNT);
    }
}

TEST(no_wake_up_between_sleeping_cores_is_lost)
{
    check_tours(&(struct reactor_options){0});
}

static void count_processors(void *count)
{
    *(uint32_t *)count = reactor_processor_count();
}

static void check_pinned(void *unused)
{
    uint32_t count = 0;
    core_call(cores[CORE_COUNT - 1], count_processors, &count);
    CHECK_EQ(count, 1);
}

TEST(pinned_and_polling_cores_answer_too)
{
    check_tours(&(struct reactor_options){.pinned = true, .polling = true});
    run_fiber(check_pinned, NULL);
}

static void keep_line(void *kept, enum log_level level, const char *line)
{
    snprintf(kept, 32, "%s", line);
}

static void log_twice(void *unused)
{
    log_warning("kept");
    log_info("dropped");
}

TEST(the_sink_gets_lines_at_or_above_the_level)
{
    char kept[32] = "";
    reactor_set_log_sink(keep_line, kept);
    reactor_set_log_level(LOG_LEVEL_WARNING);
    run_fiber(log_twice, NULL);
    CHECK_STR(kept, "kept");
}

TEST(a_disabled_io_uring_is_explained)
{
    // As a container's profile does, for this process alone.
    struct sock_filter deny_setup[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {ARRAY_LENGTH(deny_setup), deny_setup};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);

    struct error error;
    CHECK_EQ(reactor_run_fiber(NULL, visit, NULL, &error), -EPERM);
    CHECK_CONTAINS(error.message, "io_uring is disabled");
    CHECK_EQ(reactor_start(&(struct reactor_options){0}, 1, cores, &error), -EPERM);
}
