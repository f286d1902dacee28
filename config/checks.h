// The rules that concern more than one value of a config.
#pragma once

#include "config/config.h"
#include "config/document.h"

// Where the parts of a config stand in its file.
struct config_origin {
    const struct document *document;
    const struct document_section *cluster;
    const struct document_section *network;
    const struct document_section *boot; // or NULL
    const struct document_section *nodes[CONFIG_NODES_MAX];
    const struct document_section *exports[CONFIG_EXPORTS_MAX];
};

int config_check(const struct config *config, const struct config_origin *origin,
                 struct error *error);
