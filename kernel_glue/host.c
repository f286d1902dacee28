#include "kernel_glue/host.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "kernel_glue/reactor.h"

#define GUARD_BYTES (64 * KIB)

static reactor_log_sink log_sink = reactor_log_to_stderr;
static void *log_sink_context;
static _Atomic enum log_level lowest_log_level = LOG_LEVEL_INFO;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

// CLOCK_MONOTONIC would stop while the machine is suspended, and leases would outlive their term.
uint64_t host_monotonic_ns(void *context)
{
    return read_clock(CLOCK_BOOTTIME);
}

uint64_t host_wall_ns(void *context)
{
    return read_clock(CLOCK_REALTIME);
}

void host_entropy(void *context, void *into, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t count = getrandom((uint8_t *)into + filled, size - filled, 0);
        ASSERT(count > 0 || errno == EINTR);
        filled += count > 0 ? (size_t)count : 0;
    }
}

void *host_stack_create(void *context, size_t size)
{
    uint8_t *guard = mmap(NULL, GUARD_BYTES + size, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED || mprotect(guard + GUARD_BYTES, size, PROT_READ | PROT_WRITE) != 0) {
        panic(__FILE__, __LINE__, "cannot map a fiber's stack; check the sysctl vm.max_map_count");
    }
    return guard + GUARD_BYTES;
}

void host_stack_destroy(void *context, void *stack, size_t size)
{
    munmap((uint8_t *)stack - GUARD_BYTES, GUARD_BYTES + size);
}

void host_log(void *context, enum log_level level, const char *line)
{
    if (level >= atomic_load_explicit(&lowest_log_level, memory_order_relaxed)) {
        log_sink(log_sink_context, level, line);
    }
}

void reactor_set_log_sink(reactor_log_sink sink, void *context)
{
    log_sink = sink;
    log_sink_context = context;
}

void reactor_set_log_level(enum log_level level)
{
    atomic_store_explicit(&lowest_log_level, level, memory_order_relaxed);
}

void reactor_log_to_stderr(void *context, enum log_level level, const char *line)
{
    static const char *const level_names[] = {"debug", "info", "warning", "error"};
    uint64_t now = host_wall_ns(NULL);
    time_t seconds = (time_t)(now / SECOND);
    struct tm calendar;
    char prefix[64];
    size_t length = strftime(prefix, sizeof prefix, "%FT%T", gmtime_r(&seconds, &calendar));
    length += snprintf(prefix + length, sizeof prefix - length,
                       ".%03uZ %s: ", (unsigned)(now % SECOND / MILLISECOND), level_names[level]);
    struct iovec parts[] = {{prefix, length}, {(void *)line, strlen(line)}, {(void *)"\n", 1}};
    // There is nowhere to report a failure.
    (void)!writev(STDERR_FILENO, parts, ARRAY_LENGTH(parts));
}
