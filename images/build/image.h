// Builds the files that machines boot. The same inputs always give the same bytes.
#pragma once

#include "config/config.h"
#include "net/tls/certificate.h"

struct image_recipe {
    const struct config *config;
    const struct tls_certificate *authority;
    const char *boot_files; // the directory with the EFI stub and iPXE
    const char *kernel;
    const char *modules;  // the directory with that kernel's modules.dep
    const char *firmware; // the directory that the config's firmware paths start in
};

// Writes the files of images/layout.h into a directory that exists, and gives the size of the
// single file. It writes nothing unless all inputs are good, and replaces each file whole.
int image_build(const struct image_recipe *recipe, const char *directory, size_t *size_bytes,
                struct error *error);
