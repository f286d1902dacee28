#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Sets the message to the formatted text, and then ": " and `cause` if there is one. The arguments
// may point into the old message.
PRINTF_LIKE(3, 0)
static void compose(struct error *error, const char *cause, const char *format, va_list arguments)
{
    struct error next;

    (void)vsnprintf(next.message, sizeof next.message, format, arguments);
    if (cause != NULL) {
        size_t used = strlen(next.message);
        (void)snprintf(next.message + used, sizeof next.message - used, ": %.500s", cause);
    }
    *error = next;
}

int error_set(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    return code;
}

int error_set_errno(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, strerror(-code), format, arguments);
    va_end(arguments);
    return code;
}

int error_prefix(struct error *error, int code, const char *format, ...)
{
    struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    compose(error, cause.message, format, arguments);
    va_end(arguments);
    return code;
}
