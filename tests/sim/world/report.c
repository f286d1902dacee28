// The log, and what a run says when it fails, however it does.
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/sim/world/internal.h"
#include "tests/support/test.h"

#ifdef HAS_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/lsan_interface.h>
#endif

#define KEPT_LINES 150
#define LINE_BYTES 320
#define SPIN_SECONDS 20
#define SIGNAL_STACK_BYTES (64 * KIB)

// Signal handlers need these, so they belong to the process.
static struct sim *running;
static char kept[KEPT_LINES][LINE_BYTES];
static uint64_t line_count;
static uint64_t events_at_last_alarm;

void report_line(struct sim *sim, const char *source, enum log_level level, const char *line)
{
    static const char *const levels[] = {"", "", "warning: ", "error: "};
    sim_digest_bytes(sim, line, strlen(line));
    char *text = kept[line_count++ % KEPT_LINES];
    snprintf(text, LINE_BYTES, "%4" PRIu64 ".%06" PRIu64 " %-9s %s%s", sim->now / SECOND,
             sim->now % SECOND / MICROSECOND, source, levels[level], line);
    if (sim->options.verbose) {
        puts(text);
    }
}

static void print_log(const struct sim *sim)
{
    if (!sim->options.verbose) {
        for (uint64_t i = line_count - min_u64(line_count, KEPT_LINES); i < line_count; i++) {
            puts(kept[i % KEPT_LINES]);
        }
    }
}

static void report_failure(void)
{
    const struct sim *sim = running;
    if (sim == NULL) {
        return;
    }
    running = NULL;
    print_log(sim);
    printf("seed %" PRIu64 " failed at %" PRIu64 ".%06" PRIu64 " s. To replay it: ",
           sim->options.seed, sim->now / SECOND, sim->now % SECOND / MICROSECOND);
    if (sim->options.replay != NULL) {
        printf("%s\n", sim->options.replay);
    } else {
        printf("WEFT_SIM_SEED=%" PRIu64 " WEFT_SIM_VERBOSE=1 %s TEST\n", sim->options.seed,
               program_invocation_name);
    }
    fflush(stdout);
}

void sim_fail(const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    report_failure();
    printf("failure: %s\n", message);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static void on_fatal_signal(int number)
{
    report_failure();
    raise(number);
}

// It fires on processor time, so neither a busy host nor a debugger sets it off.
static void on_alarm(int number)
{
    if (running == NULL) {
        return;
    }
    if (running->counters.events == events_at_last_alarm) {
        printf("stuck: a fiber has run for %d s without blocking\n", SPIN_SECONDS);
        abort();
    }
    events_at_last_alarm = running->counters.events;
}

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaction(number, &action, NULL);
}

#ifdef HAS_ADDRESS_SANITIZER
int __lsan_is_turned_off(void)
{
    return 1;
}

static void catch_bad_accesses(void)
{
    __sanitizer_set_death_callback(report_failure);
}
#else
static void catch_bad_accesses(void)
{
    static char signal_stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    handle(SIGSEGV, on_fatal_signal, SA_RESETHAND | SA_ONSTACK);
}
#endif

void report_begin(struct sim *sim)
{
    running = sim;
    line_count = 0;
    events_at_last_alarm = NEVER;
    test_on_failure(report_failure);
    catch_bad_accesses();
    handle(SIGABRT, on_fatal_signal, SA_RESETHAND);
    handle(SIGFPE, on_fatal_signal, SA_RESETHAND);
    handle(SIGVTALRM, on_alarm, SA_RESTART);
    struct timeval period = {.tv_sec = SPIN_SECONDS};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_interval = period, .it_value = period}, NULL);
}

void report_end(void)
{
    running = NULL;
}
