// A unified kernel image: systemd's EFI stub, with the kernel and all it needs as PE sections.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct efi_section {
    const char *name; // up to 8 characters, such as ".linux"
    struct slice contents;
};

// Returns a copy of the unsigned `stub` with the sections added.
int efi_add_sections(struct slice stub, const struct efi_section *sections, size_t count,
                     struct slice *image, struct error *error);
