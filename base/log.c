#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/core_private.h"

#define LINE_BYTES 1024

void log_make_printable(char *text)
{
    for (unsigned char *next = (unsigned char *)text; *next != '\0'; next++) {
        // UTF-8 spells the controls U+0080 to U+009F with this pair.
        if (next[0] == 0xc2 && next[1] >= 0x80 && next[1] <= 0x9f) {
            next[0] = '?';
            next[1] = '?';
        } else if (*next < ' ' || *next == 0x7f) {
            *next = '?';
        }
    }
}

void log_message(enum log_level level, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log_make_printable(line);

    const struct core *core = core_current();
    if (core != NULL) {
        core->world->log(core->context, level, line);
    } else if (level != LOG_LEVEL_DEBUG) {
        (void)fprintf(stderr, "%s\n", line);
    }
}

void panic(const char *file, int line, const char *what)
{
    // Straight to standard error, since a world's log may be queued.
    (void)fprintf(stderr, "internal error at %s:%d: %s\n", file, line, what);
    abort();
}
