#include "boot/appliance/patience.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "kernel_glue/host.h"

#define LOOK_INTERVAL (250 * MILLISECOND)
#define REPEAT_INTERVAL (30 * SECOND)

struct patience patience_begin(struct console *console)
{
    return (struct patience){.console = console, .began = host_monotonic_ns(NULL)};
}

void patience_wait(struct patience *patience, const char *format, ...)
{
    char text[PATIENCE_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    uint64_t now = host_monotonic_ns(NULL);
    if (strcmp(text, patience->text) != 0 || now - patience->last_said >= REPEAT_INTERVAL) {
        console_print(patience->console, "%s", text);
        memcpy(patience->text, text, sizeof text);
        patience->last_said = now;
    }
    nanosleep(&(struct timespec){.tv_nsec = LOOK_INTERVAL}, NULL);
}

uint64_t patience_elapsed(const struct patience *patience)
{
    return host_monotonic_ns(NULL) - patience->began;
}

void patience_give_up(struct console *console, const char *reason)
{
    struct patience patience = patience_begin(console);
    for (;;) {
        patience_wait(&patience, "stuck: %s", reason);
    }
}
