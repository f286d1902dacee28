// A node as an ordinary process, on files or block devices.
#pragma once

#include "admin/cli/cli.h"

extern const struct cli_command command_node_run;
