// The processes of a local cluster's nodes.
//
// A node holds a lock on its pid file, and the kernel says who holds that. The number in the file
// is for people only, so a pid that has been used again is never signalled.
#pragma once

#include "admin/local/site.h"

bool process_is_alive(const struct site *site, const struct config_node *node);

// Starts `weft node run` in a session of its own, and returns once it holds the lock.
int process_start(const struct site *site, const struct config_node *node, struct error *error);

// Sends SIGKILL to the nodes that are marked and alive, to all before it waits until they are gone.
int process_kill(const struct site *site, const bool *marked, struct error *error);

// Says why a node is not running, from the end of its log.
void process_explain_end(const struct site *site, const struct config_node *node,
                         struct error *why);
