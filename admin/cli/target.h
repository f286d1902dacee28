// The cluster that a command is aimed at.
#pragma once

#include "admin/cli/commands.h"
#include "admin/operator/remote.h"

#define CLI_OPTIONS_TARGET                                                                         \
    CLI_OPTION_CONFIG, CLI_OPTION_CREDENTIAL,                                                      \
        {.name = "netns",                                                                          \
         .value = "NAME",                                                                          \
         .help = "Reach the nodes from this network namespace",                                    \
         .variable = "WEFT_NETNS"}

// Runs `job` against the cluster that the call's CLI_OPTIONS_TARGET name.
int cli_run_on_target(const struct cli_call *call, remote_job job, void *argument,
                      struct error *error);
