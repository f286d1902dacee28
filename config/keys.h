// The kinds of section, their keys, and where each value goes.
#pragma once

#include "config/document.h"

enum section_kind {
    SECTION_CLUSTER, // fills a struct config_cluster
    SECTION_NETWORK, // a struct config_network
    SECTION_BOOT,    // a struct config_boot
    SECTION_NODE,    // a struct config_node
    SECTION_EXPORT,  // a struct config_export
    SECTION_KIND_COUNT,
};

// SECTION_KIND_COUNT if it is of no known kind.
enum section_kind keys_kind(const struct document_section *section);

// Stores the section's values in `target`, and refuses unknown, repeated and missing keys. What it
// allocates belongs to `target`, also after a failure.
int keys_apply(const struct document *document, const struct document_section *section,
               void *target, struct error *error);

// The line that gives `key`, or else the section's own.
uint32_t keys_line(const struct document_section *section, const char *key);
