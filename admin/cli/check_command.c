#include <inttypes.h>
#include <stdio.h>

#include "admin/cli/target.h"
#include "admin/output.h"
#include "config/values.h"

#define ANSWER_TIMEOUT (10 * SECOND)

static void show_progress(yyjson_val *answer)
{
    output_note("Checking %s: %" PRIu64 " of %" PRIu64 " shards done, %" PRIu64 " records read%s",
                json_get_text(answer, "phase"), json_get_number(answer, "shards_done"),
                json_get_number(answer, "shard_count"), json_get_number(answer, "records_read"),
                json_get_number(answer, "round") > 1 ? " (again, after a takeover)" : "");
}

// Has one node run a check to its end. `*has_begun` tells whether the node took it on.
static int follow(const struct remote *remote, const struct config_node *node, yyjson_doc **result,
                  bool *has_begun, struct error *error)
{
    char input[48] = "{}";

    for (;;) {
        struct remote_call call = {OPERATION_FS_CHECK, input, .timeout = ANSWER_TIMEOUT};
        int status = remote_call(remote, node, &call, error);
        if (status != 0 || json_get_flag(call.output, "finished")) {
            *result = status == 0 ? call.reply : NULL;
            return status;
        }
        *has_begun = true;
        show_progress(call.output);
        (void)snprintf(input, sizeof input, "{\"id\": %" PRIu64 "}",
                       json_get_number(call.output, "id"));
        yyjson_doc_free(call.reply);
    }
}

// A node that fails is replaced by the next. A check that fails would fail on any.
static int check(const struct remote *remote, void *argument, struct error *error)
{
    int status = -ENOENT;

    for (size_t i = 0; i < remote->config->node_count && status != 0; i++) {
        bool has_begun = false;
        status = follow(remote, &remote->config->nodes[i], argument, &has_begun, error);
        if (status == -EREMOTEIO && has_begun) {
            return status;
        }
        if (status != 0 && has_begun) {
            output_note("%s; starting again on another node", error->message);
        }
    }
    return status;
}

static void print_fault(yyjson_val *fault)
{
    uint64_t inode = json_get_number(fault, "inode");
    char subject[64];

    if (inode != 0) {
        (void)snprintf(subject, sizeof subject, "file system %" PRIu64 ", inode %" PRIu64,
                       json_get_number(fault, "filesystem"), inode);
    } else {
        (void)snprintf(subject, sizeof subject, "shard %" PRIu64, json_get_number(fault, "shard"));
    }
    output_line("%s: %s: %s", json_get_text(fault, "kind"), subject, json_get_text(fault, "text"));
}

static void print_text(yyjson_val *result)
{
    yyjson_val *counts = yyjson_obj_get(result, "counts");
    yyjson_val *faults = yyjson_obj_get(result, "faults");

    yyjson_arr_iter listed = yyjson_arr_iter_with(faults);
    for (yyjson_val *fault = NULL; (fault = yyjson_arr_iter_next(&listed)) != NULL;) {
        print_fault(fault);
    }
    output_line("Inodes:      %" PRIu64, json_get_number(counts, "inodes"));
    output_line("Directories: %" PRIu64, json_get_number(counts, "directories"));
    output_line("Names:       %" PRIu64, json_get_number(counts, "names"));
    output_line("Data:        %s", config_size_text(json_get_number(counts, "used_bytes")).text);
    output_line("Extents:     %" PRIu64, json_get_number(counts, "extents"));
    output_line("Segments:    %" PRIu64, json_get_number(counts, "segments"));
    if (json_get_number(counts, "unsettled") > 0) {
        output_line("Unsettled:   %" PRIu64 " (in use meanwhile, so their sums prove nothing)",
                    json_get_number(counts, "unsettled"));
    }
    output_line("Faults:      %" PRIu64, json_get_number(result, "fault_count"));

    yyjson_obj_iter kinds = yyjson_obj_iter_with(yyjson_obj_get(result, "faults_by_kind"));
    for (yyjson_val *kind = NULL; (kind = yyjson_obj_iter_next(&kinds)) != NULL;) {
        output_line("  %s: %" PRIu64, yyjson_get_str(kind),
                    yyjson_get_uint(yyjson_obj_iter_get_val(kind)));
    }
}

static int run(const struct cli_call *call, struct error *error)
{
    yyjson_doc *result = NULL;
    int status = cli_run_on_target(call, check, &result, error);

    if (status != 0) {
        return status;
    }
    if (cli_flag(call, "json")) {
        output_json((struct json){.document = yyjson_doc_mut_copy(result, NULL)});
    } else {
        print_text(yyjson_doc_get_root(result));
    }
    uint64_t faults = json_get_number(yyjson_doc_get_root(result), "fault_count");
    yyjson_doc_free(result);
    if (faults > 0) {
        return error_set(error, -EUCLEAN, "found %" PRIu64 " %s, and repaired nothing", faults,
                         faults == 1 ? "fault" : "faults");
    }
    return 0;
}

const struct cli_command command_fs_check = {
    .name = "fs check",
    .summary = "Verify links, orphans and space accounting in all file systems",
    .details = "Clients may go on working. It repairs nothing, and names the first 100 faults.\n"
               "The exit code is 1 if there are any, or if it could not check everything.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON},
    .run = run,
};
