// Which node of the config this machine is.
#pragma once

#include "boot/console.h"
#include "config/config.h"

// Returns once the machine's MACs and serial number name one node, and no other. Until then it says
// what they are, and touches no NIC or drive.
const struct config_node *recognize_machine(const struct config *config, struct console *console);
