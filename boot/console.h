// A node's console: standard output when hosted, the serial port on an appliance.
//
// A thread of its own does the writing, so a slow or stopped terminal never holds up a core. Lines
// that do not fit the queue are dropped, and their number is shown later.
#pragma once

#include "base/error.h"
#include "base/log.h"

struct console;

// It lasts as long as the process.
int console_create(int file, struct console **console, struct error *error);

// Queues one line, with its control characters replaced. Any thread may call it.
void console_print(struct console *console, const char *format, ...) PRINTF_LIKE(2, 3);

// A reactor_log_sink, whose context is the console.
void console_log(void *console, enum log_level level, const char *line);

// Waits up to a second for the queue to empty. Call it before the process ends.
void console_flush(struct console *console);
