#include <string.h>
#include <strings.h>

#include "admin/cli/commands.h"
#include "admin/local/local.h"
#include "admin/output.h"
#include "config/values.h"

#define DRIVE_BYTES_MIN (64 * MIB)
#define SIZE_BYTES_MAX (64 * TIB)

static int take_number(const struct cli_call *call, const char *name, uint32_t most,
                       uint32_t *number, struct error *error)
{
    const char *text = cli_value(call, name);
    int status = text != NULL ? config_parse_number(text, 1, most, number, error) : 0;
    return cli_check_value(status, name, error);
}

static int take_size(const struct cli_call *call, const char *name, uint64_t least, uint64_t *bytes,
                     struct error *error)
{
    const char *text = cli_value(call, name);
    if (text == NULL) {
        return 0;
    }
    int status = config_parse_size(text, bytes, error);
    if (status == 0) {
        status = config_check_size(*bytes, least, SIZE_BYTES_MAX, error);
    }
    return cli_check_value(status, name, error);
}

static int take_period(const struct cli_call *call, const char *name, uint32_t least, uint32_t most,
                       uint32_t *milliseconds, struct error *error)
{
    const char *text = cli_value(call, name);
    if (text == NULL) {
        return 0;
    }
    int status = config_parse_duration(text, milliseconds, error);
    if (status == 0) {
        status = config_check_duration(*milliseconds, least, most, error);
    }
    return cli_check_value(status, name, error);
}

static int take_stripe(const struct cli_call *call, struct config_stripe *stripe,
                       struct error *error)
{
    const char *text = cli_value(call, "stripe");
    int status = text != NULL ? config_parse_stripe(text, stripe, error) : 0;
    return cli_check_value(status, "stripe", error);
}

static int take_net(const struct cli_call *call, enum local_net *net, struct error *error)
{
    const char *text = cli_value(call, "net");
    if (text == NULL) {
        return 0;
    }
    if (strcasecmp(text, "lwip") != 0 && strcasecmp(text, "sockets") != 0) {
        return error_set(error, CLI_MISUSE, "--net: \"%s\" is neither sockets nor lwip", text);
    }
    *net = strcasecmp(text, "lwip") == 0 ? LOCAL_NET_LWIP : LOCAL_NET_SOCKETS;
    return 0;
}

static int run_up(const struct cli_call *call, struct error *error)
{
    struct local_shape shape = {0};
    if (take_number(call, "nodes", LOCAL_NODES_MAX, &shape.nodes, error) != 0 ||
        take_number(call, "drives", CONFIG_LIST_MAX, &shape.drives, error) != 0 ||
        take_number(call, "threads", CONFIG_THREADS_MAX, &shape.threads, error) != 0 ||
        take_size(call, "drive-size", DRIVE_BYTES_MIN, &shape.drive_bytes, error) != 0 ||
        take_size(call, "memory", CONFIG_MEMORY_MIN, &shape.memory_bytes, error) != 0 ||
        take_period(call, "failure-timeout", CONFIG_FAILURE_TIMEOUT_MS_MIN,
                    CONFIG_FAILURE_TIMEOUT_MS_MAX, &shape.failure_timeout_ms, error) != 0 ||
        take_period(call, "rebuild-grace", CONFIG_PERIOD_MS_MIN, CONFIG_PERIOD_MS_MAX,
                    &shape.rebuild_grace_ms, error) != 0 ||
        take_stripe(call, &shape.stripe, error) != 0 || take_net(call, &shape.net, error) != 0) {
        return CLI_MISUSE;
    }
    int status = local_up(call->operands[0], &shape, error);
    if (status == 0) {
        output_line("The cluster serves. To use it, source %s/env", call->operands[0]);
    }
    return status;
}

static int run_down(const struct cli_call *call, struct error *error)
{
    return local_down(call->operands[0], error);
}

static int take_node(const struct cli_call *call, uint32_t *number, struct error *error)
{
    int status = config_parse_number(call->operands[1], 1, CONFIG_NODES_MAX, number, error);
    return status != 0 ? error_prefix(error, CLI_MISUSE, "N") : 0;
}

static int run_on_node(const struct cli_call *call,
                       int (*action)(const char *, uint32_t, struct error *), struct error *error)
{
    uint32_t number = 0;
    if (take_node(call, &number, error) != 0) {
        return CLI_MISUSE;
    }
    int status = action(call->operands[0], number, error);
    return status == -ERANGE ? CLI_MISUSE : status;
}

static int run_kill(const struct cli_call *call, struct error *error)
{
    return run_on_node(call, local_kill, error);
}

static int run_start(const struct cli_call *call, struct error *error)
{
    return run_on_node(call, local_start, error);
}

static int take_growth(const struct cli_call *call, struct local_growth *growth,
                       struct error *error)
{
    *growth = (struct local_growth){.stays_blank = cli_flag(call, "blank")};
    return take_size(call, "drive-size", DRIVE_BYTES_MIN, &growth->drive_bytes, error);
}

static int run_add_node(const struct cli_call *call, struct error *error)
{
    struct local_growth growth;
    uint32_t added = 0;
    int status = take_growth(call, &growth, error);
    if (status == 0) {
        status = local_add_node(call->operands[0], &growth, &added, error);
    }
    if (status == 0) {
        output_line("node%u %s.", added,
                    growth.stays_blank ? "waits for `weft node add`" : "has joined");
    }
    return status;
}

static int run_add_drive(const struct cli_call *call, struct error *error)
{
    struct local_growth growth;
    uint32_t node = 0;
    uint32_t added = 0;
    if (take_node(call, &node, error) != 0 || take_growth(call, &growth, error) != 0) {
        return CLI_MISUSE;
    }
    int status = local_add_drive(call->operands[0], node, &growth, &added, error);
    if (status == 0) {
        output_line("node%u/drive%u.img %s.", node, added,
                    growth.stays_blank ? "waits for `weft drive add`" : "is in use");
    }
    return status == -ERANGE ? CLI_MISUSE : status;
}

const struct cli_command command_local_up = {
    .name = "local up",
    .operands = {"DIR"},
    .summary = "Start a cluster on this machine, and return when it serves",
    .details = "If DIR is new it creates the cluster, and otherwise it restarts what is there.\n"
               "Source DIR/env to use it. Only you and root can reach its files.",
    .options =
        {
            {"nodes", "N", "How many nodes (6, or as many as the stripe needs)"},
            {"stripe", "K+M", "Data and parity pieces (4+2)"},
            {"drives", "N", "Drives of each node (1)"},
            {"drive-size", "SIZE", "Size of each drive, a sparse file (4 GiB)"},
            {"threads", "N", "Threads of each node (1)"},
            {"memory", "SIZE", "Memory of each node (256 MiB)"},
            {"failure-timeout", "TIME", "Silence after which a node is down (1 s)"},
            {"rebuild-grace", "TIME", "Absence after which a drive is rebuilt (5 min)"},
            {"net", "KIND", "sockets, or lwip in a namespace of its own, which needs root"},
        },
    .run = run_up,
};

const struct cli_command command_local_down = {
    .name = "local down",
    .operands = {"DIR"},
    .summary = "Stop all nodes of a local cluster, and keep the data",
    .run = run_down,
};

const struct cli_command command_local_kill = {
    .name = "local kill",
    .operands = {"DIR", "N"},
    .summary = "Send SIGKILL to node N of a local cluster, counted from 1",
    .run = run_kill,
};

const struct cli_command command_local_start = {
    .name = "local start",
    .operands = {"DIR", "N"},
    .summary = "Start node N of a local cluster again",
    .run = run_start,
};

const struct cli_command command_local_add_node = {
    .name = "local add-node",
    .operands = {"DIR"},
    .summary = "Make one more node, and add it to a local cluster",
    .options = {{"drive-size", "SIZE", "Size of each of its drives (as the others')"},
                {"blank", NULL, "Only start it, and leave the rest to `weft node add`"}},
    .run = run_add_node,
};

const struct cli_command command_local_add_drive = {
    .name = "local add-drive",
    .operands = {"DIR", "N"},
    .summary = "Make one more drive, and add it to node N of a local cluster",
    .options = {{"drive-size", "SIZE", "Its size (as the others')"},
                {"blank", NULL, "Only make it, for `weft drive add` or `weft drive replace`"}},
    .run = run_add_drive,
};
