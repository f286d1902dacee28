// The one table of what can be asked of a node. Every face, such as REST, is a way into it.
#pragma once

#include "admin/api/node.h"
#include "admin/json.h"

enum operation_id {
    OPERATION_HEALTH,
    OPERATION_STATUS,
    OPERATION_FS_CHECK,
    OPERATION_NODE_SHOW,
    OPERATION_NODE_CLAIM,
    OPERATION_NODE_START,
    OPERATION_NODE_ADMIT,
    OPERATION_NODE_DRAIN,
    OPERATION_NODE_REMOVE,
    OPERATION_NODE_KEEP,
    OPERATION_DRIVE_ADD,
    OPERATION_DRIVE_DRAIN,
    OPERATION_DRIVE_REMOVE,
    OPERATION_DRIVE_KEEP,
    OPERATION_DRIVE_WIPE,
    OPERATION_SCRUB_START,
    OPERATION_COUNT,
};

struct operation_call {
    struct admin_node *node;
    yyjson_val *input; // an object, or NULL
    struct json output;
    bool is_unavailable; // the output is valid, and says that the cluster does not serve
    struct error error;
};

struct operation {
    const char *name; // noun, then verb
    const char *summary;
    const char *method; // "GET" if it changes nothing, else "POST"
    const char *path;
    bool is_public; // it needs no credential
    // Runs in a fiber on core 0. Returns 0, or a negative errno and an error.
    int (*run)(struct operation_call *call);
};

extern const struct operation operations[OPERATION_COUNT];
