#include "admin/cli/tables.h"
#include "admin/cli/target.h"
#include "admin/operator/drives.h"
#include "admin/operator/inquiry.h"
#include "admin/operator/progress.h"
#include "admin/output.h"
#include "config/values.h"

static int take_id(const struct cli_call *call, uint32_t *id, struct error *error)
{
    if (config_parse_number(call->operands[0], 1, UINT32_MAX, id, error) != 0) {
        return error_set(error, CLI_MISUSE,
                         "\"%.64s\" is not a drive's ID, as `weft drive list` shows it",
                         call->operands[0]);
    }
    return 0;
}

static int list(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    struct json output = json_create();
    int status = drives_list(remote, json_put_array(output, "drives"), error);
    if (status == 0 && cli_flag(call, "json")) {
        output_json(output);
        return 0;
    }
    if (status == 0) {
        yyjson_doc *fixed = yyjson_mut_doc_imut_copy(output.document, NULL);
        tables_print_drives(yyjson_obj_get(yyjson_doc_get_root(fixed), "drives"));
        yyjson_doc_free(fixed);
    }
    json_destroy(output);
    return status;
}

static int add(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    const struct config_node *node = NULL;
    uint32_t id = 0;
    int status = cli_find_node(remote, call->operands[0], &node, error);
    if (status == 0) {
        status = drives_add(remote, node, call->operands[1], 0, &id, error);
    }
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_balance(remote, error);
    }
    if (status == 0) {
        cli_report(call, id, "up", "%s is drive %u of the cluster.", call->operands[1], id);
    }
    return status;
}

static int find_holder(const struct remote *remote, uint32_t id, const struct config_node **node,
                       struct error *error)
{
    yyjson_doc *answer = NULL;
    yyjson_val *holder = NULL;
    int status = inquiry_current(remote, &answer, error);
    if (status == 0 && inquiry_drive(yyjson_doc_get_root(answer), id, &holder) == NULL) {
        status =
            error_set(error, -ENOENT,
                      "the cluster has no drive %u; if it is removed, use `weft drive add`", id);
    } else if (status == 0) {
        status = cli_find_node(remote, json_get_text(holder, "name"), node, error);
    }
    yyjson_doc_free(answer);
    return status;
}

static int replace(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    const struct config_node *node = NULL;
    uint32_t old = 0;
    uint32_t id = 0;
    int status = take_id(call, &old, error);
    if (status == 0) {
        status = find_holder(remote, old, &node, error);
    }
    if (status == 0) {
        status = drives_add(remote, node, call->operands[1], old, &id, error);
    }
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_drive_removal(remote, old, error);
    }
    if (status == 0) {
        cli_report(call, id, "up", "%s is drive %u of the cluster, and drive %u is %s.",
                   call->operands[1], id, old, cli_flag(call, "wait") ? "removed" : "leaving");
    }
    return status;
}

static int change(const struct remote *remote, const struct cli_call *call,
                  enum operation_id operation, uint32_t *id, struct error *error)
{
    int status = take_id(call, id, error);
    if (status != 0) {
        return status;
    }
    struct json input = json_create();
    json_put_number(input, "id", *id);
    return inquiry_change(remote, operation, input, "id", id, error);
}

static int take_out(const struct remote *remote, const struct cli_call *call,
                    enum operation_id operation, struct error *error)
{
    uint32_t id = 0;
    int status = change(remote, call, operation, &id, error);
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_drive_removal(remote, id, error);
    }
    if (status == 0 && cli_flag(call, "wait")) {
        cli_report(call, id, "removed", "Drive %u is removed, and can be pulled or wiped.", id);
    } else if (status == 0) {
        cli_report(call, id, "leaving",
                   "Drive %u is leaving. If it works, leave it in until it is listed as removed.",
                   id);
    }
    return status;
}

static int drain(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    if (!cli_flag(call, "cancel")) {
        return take_out(remote, call, OPERATION_DRIVE_DRAIN, error);
    }
    uint32_t id = 0;
    int status = change(remote, call, OPERATION_DRIVE_KEEP, &id, error);
    if (status == 0 && cli_flag(call, "wait")) {
        status = progress_await_balance(remote, error);
    }
    if (status == 0) {
        cli_report(call, id, "staying", "Drive %u stays in the cluster.", id);
    }
    return status;
}

static int remove_drive(const struct remote *remote, const struct cli_call *call,
                        struct error *error)
{
    return take_out(remote, call, OPERATION_DRIVE_REMOVE, error);
}

static int wipe(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    const struct config_node *node = NULL;
    struct node_wipe request = {
        .serial = call->operands[1],
        .path = cli_flag(call, "path") ? cli_value(call, "path") : "",
        .is_unneeded = cli_flag(call, "force"),
    };
    int status = cli_find_node(remote, call->operands[0], &node, error);
    if (status == 0) {
        status = drives_wipe(remote, node, request, error);
    }
    if (status == 0) {
        cli_report(call, 0, "blank", "Drive %s of %s is blank.", request.serial, node->name);
    }
    return status;
}

CLI_DEFINE_RUN(run_list, list)
CLI_DEFINE_RUN(run_add, add)
CLI_DEFINE_RUN(run_replace, replace)
CLI_DEFINE_RUN(run_drain, drain)
CLI_DEFINE_RUN(run_remove, remove_drive)
CLI_DEFINE_RUN(run_wipe, wipe)

const struct cli_command command_drive_list = {
    .name = "drive list",
    .summary = "List the cluster's drives, and all others that the nodes find",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON},
    .run = run_list,
};

const struct cli_command command_drive_add = {
    .name = "drive add",
    .operands = {"NODE", "DRIVE"},
    .summary = "Claim a blank drive of a running node",
    .details = "DRIVE is its serial number or its path. A hosted node finds the drives that its\n"
               "config file names now. If it is interrupted, run it again.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON, CLI_OPTION_WAIT_FOR_BALANCE},
    .run = run_add,
};

const struct cli_command command_drive_replace = {
    .name = "drive replace",
    .operands = {"ID", "DRIVE"},
    .summary = "Remove drive ID, and claim a blank one of the same node in its stead",
    .details = "DRIVE is the new one's serial number or path. The old one is drained if it works,\n"
               "and rebuilt if not.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON, CLI_OPTION_WAIT_FOR_REMOVAL},
    .run = run_replace,
};

const struct cli_command command_drive_drain = CLI_COMMAND_DRAIN("drive", "ID", run_drain);

const struct cli_command command_drive_remove = CLI_COMMAND_REMOVE("drive", "ID", run_remove);

const struct cli_command command_drive_wipe = {
    .name = "drive wipe",
    .operands = {"NODE", "SERIAL"},
    .summary = "Make a drive blank, whatever it holds",
    .details = "It is refused while the cluster needs the drive. It erases labels and tables, and\n"
               "is no secure erase.",
    .options = {CLI_OPTIONS_TARGET,
                CLI_OPTION_JSON,
                {"path", "PATH", "Which one, if several have that serial number"},
                {"force", NULL, "Go on although no cluster can say that it is not needed"}},
    .run = run_wipe,
};
