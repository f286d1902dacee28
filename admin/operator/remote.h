// The operator's side: asking a cluster's nodes for operations. Use it in a fiber.
#pragma once

#include "admin/api/operations.h"
#include "admin/operator/credential.h"
#include "net/network.h"

#define REMOTE_LOOK_TIMEOUT (60 * SECOND) // for a node to inspect its drives

struct remote {
    const struct config *config;
    struct file_path credential_directory;
    struct credential credential;
    struct network *network;
};

typedef int (*remote_job)(const struct remote *remote, void *argument, struct error *error);

// Loads the credential, and runs `job` in a fiber on this thread. Fibers that it leaves behind
// never run again.
int remote_run(const struct config *config, const char *credential_directory, remote_job job,
               void *argument, struct error *error);

// How a node proves itself.
enum remote_proof {
    REMOTE_CERTIFIED, // by a certificate of the authority's, in its name
    REMOTE_ANY_KEY,   // not at all: the call learns its key
    REMOTE_THIS_KEY,  // by the key in the call
    REMOTE_PLAIN,     // not at all, on the health port
};

struct remote_call {
    enum operation_id operation;
    const char *input; // JSON, or NULL
    enum remote_proof proof;
    struct tls_public_key key;
    uint64_t timeout;

    yyjson_doc *reply; // after success; the caller frees it
    yyjson_val *output;
};

// An error begins with the node's name and address. -EKEYREJECTED means that one side did not
// accept the other, and -EREMOTEIO that the node refused the operation or failed at it.
int remote_call(const struct remote *remote, const struct config_node *node,
                struct remote_call *call, struct error *error);

// The same for an operation that changes something, with its input, which this destroys, and a long
// time-out.
int remote_change(const struct remote *remote, const struct config_node *node,
                  struct remote_call *call, struct json input, struct error *error);

// Puts the node's name and address before the error's message, and returns `code`.
int remote_blame(const struct config_node *node, int code, struct error *error);
