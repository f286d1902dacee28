// The choice of the NIC that lwIP takes.
#pragma once

#include "boot/console.h"
#include "config/values.h"
#include "kernel_glue/netlink.h"

// Returns the first of the node's listed NICs that has a link. A machine with none of those, which
// only its serial number has identified, gets its one NIC that has a link.
struct netlink_link nic_wait(const struct config_node *node, struct console *console);

struct config_text nic_mac_text(const struct netlink_link *link);
