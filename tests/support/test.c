#include "tests/support/test.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_LIMIT_SECONDS = 120,
    OPEN_FOLDERS_MAX = 16,
    EXIT_MISUSE = 2,
};

/* How a test's process exits. None is 0, so code that calls exit(0) half-way does not pass. */
enum outcome {
    OUTCOME_PASSED = 100,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED,
};

static struct test_case *first_test;
static struct test_case **last_link = &first_test;
static const struct test_case *running_test;
static char scratch_directory[PATH_MAX];
static void (*failure_hook)(void);

void test_register(struct test_case *test)
{
    *last_link = test;
    last_link = &test->next;
}

const char *test_directory(void)
{
    return scratch_directory;
}

/* Skips the leak check: a test that ends early has had no chance to free anything. */
static _Noreturn void end_early(enum outcome outcome)
{
    fflush(NULL);
    _exit(outcome);
}

void test_skip(const char *reason)
{
    printf("SKIP %s: %s\n", running_test->name, reason);
    end_early(OUTCOME_SKIPPED);
}

void test_on_failure(void (*hook)(void))
{
    failure_hook = hook;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    if (failure_hook != NULL) {
        failure_hook();
    }
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
    end_early(OUTCOME_FAILED);
}

static const char *sign(__int128 value)
{
    return value < 0 ? "-" : "";
}

static uint64_t magnitude(__int128 value)
{
    return value < 0 ? -value : value;
}

void test_fail_unequal(const char *file, int line, const char *source, __int128 a, __int128 b)
{
    test_fail(file, line, "CHECK_EQ(%s): %s%" PRIu64 " is not %s%" PRIu64, source, sign(a),
              magnitude(a), sign(b), magnitude(b));
}

static const char *printable(const char *text)
{
    return text != NULL ? text : "(null)";
}

void test_check_string(const char *file, int line, const char *source, const char *a, const char *b)
{
    if (a == NULL || b == NULL || strcmp(a, b) != 0) {
        test_fail(file, line, "CHECK_STR(%s): \"%s\" is not \"%s\"", source, printable(a),
                  printable(b));
    }
}

void test_check_contains(const char *file, int line, const char *source, const char *text,
                         const char *part)
{
    if (text == NULL || part == NULL || strstr(text, part) == NULL) {
        test_fail(file, line, "CHECK_CONTAINS(%s): \"%s\" lacks \"%s\"", source, printable(text),
                  printable(part));
    }
}

void test_check_bytes(const char *file, int line, const char *source, const void *a, const void *b,
                      size_t size)
{
    const uint8_t *left = a;
    const uint8_t *right = b;
    for (size_t i = 0; i < size; i++) {
        if (left[i] != right[i]) {
            test_fail(file, line, "CHECK_BYTES(%s): byte %zu of %zu: 0x%02x is not 0x%02x", source,
                      i, size, left[i], right[i]);
        }
    }
}

static _Noreturn void harness_failed(const char *operation)
{
    fprintf(stderr, "test harness: %s: %s\n", operation, strerror(errno));
    exit(EXIT_FAILURE);
}

static void create_scratch_directory(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch_directory, sizeof(scratch_directory), "%s/weft-test-XXXXXX",
             parent != NULL ? parent : "/tmp");
    if (mkdtemp(scratch_directory) == NULL) {
        harness_failed(scratch_directory);
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static void remove_scratch_directory(void)
{
    int flags = FTW_DEPTH | FTW_PHYS | FTW_MOUNT;
    if (nftw(scratch_directory, remove_entry, OPEN_FOLDERS_MAX, flags) != 0) {
        fprintf(stderr, "test harness: cannot remove %s: %s\n", scratch_directory, strerror(errno));
    }
}

static sigset_t child_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

static _Noreturn void run_in_child(const struct test_case *test)
{
    sigset_t set = child_signal();
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    running_test = test;
    test->body();
    exit(OUTCOME_PASSED);
}

/* Leaves the child unreaped, so that its id still names its process group and no other. */
static bool ends_within(pid_t child, long limit_seconds)
{
    sigset_t set = child_signal();
    struct timespec limit = {.tv_sec = limit_seconds};
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
            harness_failed("waitid");
        }
        if (info.si_pid == child) {
            return true;
        }
        if (sigtimedwait(&set, NULL, &limit) < 0 && errno == EAGAIN) {
            return false;
        }
    }
}

/* Prints the test's result line, and returns false if it failed. */
static bool run(const struct test_case *test, long limit_seconds)
{
    create_scratch_directory();
    pid_t child = fork();
    if (child < 0) {
        harness_failed("fork");
    }
    if (child == 0) {
        run_in_child(test);
    }

    setpgid(child, child);
    bool in_time = ends_within(child, limit_seconds);
    kill(child, SIGKILL);
    kill(-child, SIGKILL); /* whatever the test started */
    int status = 0;
    waitpid(child, &status, 0);
    remove_scratch_directory();

    if (!in_time) {
        printf("FAIL %s: still running after %ld s\n", test->name, limit_seconds);
    } else if (WIFSIGNALED(status)) {
        printf("FAIL %s: %s\n", test->name, strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) == OUTCOME_PASSED) {
        printf("PASS %s\n", test->name);
        return true;
    } else if (WEXITSTATUS(status) == OUTCOME_SKIPPED) {
        return true;
    } else if (WEXITSTATUS(status) == OUTCOME_FAILED) {
        printf("FAIL %s\n", test->name);
    } else {
        printf("FAIL %s: exited with %d\n", test->name, WEXITSTATUS(status));
    }
    return false;
}

static bool is_selected(const struct test_case *test, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strstr(test->name, argv[i]) != NULL) {
            return true;
        }
    }
    return argc == 1;
}

/* Weak, so that a program with its own main(), such as the simulator, can use the checks. */
__attribute__((weak)) int main(int argc, char **argv)
{
    const char *limit = getenv("WEFT_TEST_SECONDS");
    long limit_seconds = limit != NULL ? strtol(limit, NULL, 10) : DEFAULT_LIMIT_SECONDS;
    if (limit_seconds <= 0) {
        fprintf(stderr, "WEFT_TEST_SECONDS must be a positive number\n");
        return EXIT_MISUSE;
    }

    /* Otherwise each child would print its copy of the parent's buffer. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigset_t set = child_signal();
    sigprocmask(SIG_BLOCK, &set, NULL);

    int selected = 0;
    int failed = 0;
    for (const struct test_case *test = first_test; test != NULL; test = test->next) {
        if (is_selected(test, argc, argv)) {
            selected++;
            failed += !run(test, limit_seconds);
        }
    }
    if (selected == 0) {
        fprintf(stderr, "%s: no test matches\n", argv[0]);
        return EXIT_MISUSE;
    }
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
