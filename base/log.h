// One-line messages for the operator. On a core they go to its world, elsewhere to standard error.
// Control characters are replaced, so text from users cannot forge a line or drive a terminal.
#pragma once

#include "base/common.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

void log_message(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

// Replaces control characters in place, as log_message() does.
void log_make_printable(char *text);

#define log_debug(...) log_message(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_message(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
