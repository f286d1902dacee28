// The files that go into an image.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Reads a whole file, which may be no larger than an image. A NUL follows the slice's bytes.
int image_read_input(const char *path, struct slice *bytes, struct error *error);

// Reads this program, without its symbols and debug information.
int image_read_self(struct slice *bytes, struct error *error);
