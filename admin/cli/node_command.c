#include "admin/cli/tables.h"
#include "admin/cli/target.h"
#include "admin/operator/inquiry.h"
#include "admin/operator/join.h"
#include "admin/operator/progress.h"
#include "admin/output.h"

static int list(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    yyjson_doc *answer = NULL;
    int status = inquiry_status(remote, &answer, error);
    yyjson_val *root = yyjson_doc_get_root(answer);
    if (status == 0 && yyjson_obj_get(root, "nodes") == NULL) {
        status = error_set(error, -EAGAIN, "no node is running; %s is waiting for %s",
                           json_get_text(root, "node"), json_get_text(root, "waiting_for"));
    } else if (status == 0 && cli_flag(call, "json")) {
        struct json output = json_create();
        json_put_copy(output, "nodes", yyjson_obj_get(root, "nodes"));
        output_json(output);
    } else if (status == 0) {
        tables_print_nodes(root);
    }
    yyjson_doc_free(answer);
    return status;
}

static int add(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    const struct config_node *node = NULL;
    uint32_t id = 0;
    int status = cli_find_node(remote, call->operands[0], &node, error);
    if (status == 0) {
        status = join_node(remote, node, &id, error);
    }
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_balance(remote, error);
    }
    if (status == 0) {
        cli_report(call, id, "up", "%s is node %u of the cluster.", node->name, id);
    }
    return status;
}

static int change(const struct remote *remote, const struct cli_call *call,
                  enum operation_id operation, uint32_t *id, struct error *error)
{
    struct json input = json_create();
    json_put_text(input, "name", call->operands[0]);
    return inquiry_change(remote, operation, input, "id", id, error);
}

static int take_out(const struct remote *remote, const struct cli_call *call,
                    enum operation_id operation, struct error *error)
{
    uint32_t id = 0;
    int status = change(remote, call, operation, &id, error);
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_node_removal(remote, id, error);
    }
    if (status == 0 && cli_flag(call, "wait")) {
        cli_report(call, id, "removed", "%s is removed, and can be switched off.",
                   call->operands[0]);
    } else if (status == 0) {
        cli_report(call, id, "leaving",
                   "%s is leaving. If it works, leave it on until `weft node list` lacks it.",
                   call->operands[0]);
    }
    return status;
}

static int drain(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    if (!cli_flag(call, "cancel")) {
        return take_out(remote, call, OPERATION_NODE_DRAIN, error);
    }
    uint32_t id = 0;
    int status = change(remote, call, OPERATION_NODE_KEEP, &id, error);
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_balance(remote, error);
    }
    if (status == 0) {
        cli_report(call, id, "staying", "%s stays in the cluster.", call->operands[0]);
    }
    return status;
}

static int remove_node(const struct remote *remote, const struct cli_call *call,
                       struct error *error)
{
    return take_out(remote, call, OPERATION_NODE_REMOVE, error);
}

CLI_DEFINE_RUN(run_list, list)
CLI_DEFINE_RUN(run_add, add)
CLI_DEFINE_RUN(run_drain, drain)
CLI_DEFINE_RUN(run_remove, remove_node)

const struct cli_command command_node_list = {
    .name = "node list",
    .summary = "List the cluster's nodes",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON},
    .run = run_list,
};

const struct cli_command command_node_add = {
    .name = "node add",
    .operands = {"NAME"},
    .summary = "Take a node that waits with blank drives into the cluster",
    .details = "The node must be in the config. If the cluster has a node of that name that is\n"
               "down, this one replaces it. If it is interrupted, run it again.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON, CLI_OPTION_WAIT_FOR_BALANCE},
    .run = run_add,
};

const struct cli_command command_node_drain = CLI_COMMAND_DRAIN("node", "NAME", run_drain);

const struct cli_command command_node_remove = CLI_COMMAND_REMOVE("node", "NAME", run_remove);
