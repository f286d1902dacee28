// Waiting for hardware, before any core runs. These block the thread.
//
// An operator may attach to the console at any time, so what it says is repeated now and then.
#pragma once

#include "boot/console.h"

#define PATIENCE_TEXT_BYTES 900

struct patience {
    struct console *console;
    uint64_t began;
    uint64_t last_said;
    char text[PATIENCE_TEXT_BYTES];
};

struct patience patience_begin(struct console *console);

// Says the line if it is new or due again, and sleeps until it is time for another look.
void patience_wait(struct patience *patience, const char *format, ...) PRINTF_LIKE(2, 3);

uint64_t patience_elapsed(const struct patience *patience);

_Noreturn void patience_give_up(struct console *console, const char *reason);
