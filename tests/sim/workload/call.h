// Turns an operation into its call of fs/client/client.h.
#pragma once

#include "tests/sim/model/operation.h"

// Runs on the client's core.
struct result call_operation(struct fs_client *client, uint32_t filesystem,
                             const struct operation *operation, struct fs_retry retry);
