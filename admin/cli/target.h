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

// The same for a job whose argument is the call itself.
typedef int (*cli_job)(const struct remote *remote, const struct cli_call *call,
                       struct error *error);
int cli_run_job(const struct cli_call *call, cli_job job, struct error *error);

// Defines `name`, a command's `run`, which runs `job`.
#define CLI_DEFINE_RUN(name, job)                                                                  \
    static int name(const struct cli_call *call, struct error *error)                              \
    {                                                                                              \
        return cli_run_job(call, job, error);                                                      \
    }

#define CLI_OPTION_WAIT_FOR_BALANCE                                                                \
    {.name = "wait", .help = "Wait until data and shards have moved"}
#define CLI_OPTION_WAIT_FOR_REMOVAL {.name = "wait", .help = "Wait until the removal has finished"}
#define CLI_OPTION_CANCEL {.name = "cancel", .help = "Keep it after all, if it is not yet removed"}

// Nodes and drives leave in the same way. `kind` is "node" or "drive".
#define CLI_COMMAND_DRAIN(kind, operand, function)                                                 \
    {                                                                                              \
        .name = kind " drain",                                                                     \
        .operands = {operand},                                                                     \
        .summary = "Move all off a working " kind ", and then remove it",                          \
        .details = "Data keeps its full protection meanwhile. It is refused if the other " kind    \
                   "s could\nnot hold the stripe or the data.",                                    \
        .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON, CLI_OPTION_WAIT_FOR_REMOVAL,              \
                    CLI_OPTION_CANCEL},                                                            \
        .run = (function),                                                                         \
    }
#define CLI_COMMAND_REMOVE(kind, operand, function)                                                \
    {                                                                                              \
        .name = kind " remove",                                                                    \
        .operands = {operand},                                                                     \
        .summary = "Remove a " kind " for good, working or not",                                   \
        .details = "A " kind " that works is drained. The data of one that is down is rebuilt, "   \
                   "without\nwaiting for the grace period.",                                       \
        .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON, CLI_OPTION_WAIT_FOR_REMOVAL},             \
        .run = (function),                                                                         \
    }

int cli_find_node(const struct remote *remote, const char *name, const struct config_node **node,
                  struct error *error);

// Prints the outcome of a change: the sentence or, with --json, the id, unless it is 0, and the
// state.
void cli_report(const struct cli_call *call, uint32_t id, const char *state, const char *format,
                ...) PRINTF_LIKE(4, 5);
