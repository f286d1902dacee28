// The table of operations over HTTP: the public ones on the plain health port, and all of them on
// the admin port, which is HTTPS and obeys only the operator's certificate.
#pragma once

#include "admin/api/node.h"
#include "base/core.h"
#include "net/tls/tls.h"

// Opens both ports on the current core, for the life of the node. Operations run on `home`. `tls`
// is this core's to read, as each connection begins.
int rest_start(struct admin_node *node, struct core *home, struct network *network,
               const struct tls_options *tls, struct error *error);
