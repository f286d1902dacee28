// Who is at the other end of a connection within this machine.
#pragma once

#include <netinet/in.h>

#include "base/common.h"

// Finds the user who made the TCP socket at `peer` that is connected to `local`. Gives -ENOENT if
// there is none in this network namespace, or if it has been closed. It does not wait.
int socket_owner_find(const struct sockaddr_in *peer, const struct sockaddr_in *local,
                      uint32_t *user);
