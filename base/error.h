// An error for a person: it names the operation, the thing and the cause, and says what to do.
// Code that only programs call returns a bare negative errno instead.
#pragma once

#include "base/common.h"

struct error {
    char message[512];
};

// Sets the message and returns `code`, a negative errno: `return error_set(error, -EINVAL, ...)`.
int error_set(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

// The same, with ": " and the text of `code` appended.
int error_set_errno(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

// Puts context and ": " before the message that is already there, and returns `code`.
int error_prefix(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);
