// What commands print. Each call is one line, in which control characters are replaced, so that
// text from files and nodes cannot drive the terminal.
#pragma once

#include "admin/json.h"

// A result, on standard output.
void output_line(const char *format, ...) PRINTF_LIKE(1, 2);

// Progress, a warning or an error, on standard error.
void output_note(const char *format, ...) PRINTF_LIKE(1, 2);

// Prints the document on standard output, and destroys it.
void output_json(struct json root);
void output_json_value(yyjson_val *value); // the same for a value that was read, which it keeps

// Replaces control characters in place.
void output_make_plain(char *text);
