#include <stdio.h>

#include "admin/cli/tables.h"
#include "admin/cli/target.h"
#include "admin/operator/inquiry.h"
#include "admin/output.h"
#include "config/values.h"

static unsigned count(yyjson_val *object, const char *key)
{
    return (unsigned)json_get_number(object, key);
}

static void print_upkeep(yyjson_val *status)
{
    const char *rebuild = json_get_text(yyjson_obj_get(status, "rebuild"), "summary");
    if (rebuild[0] != '\0') {
        output_line("Rebuild:     %s", rebuild);
    }
    yyjson_val *scrub = yyjson_obj_get(status, "scrub");
    if (json_get_flag(scrub, "running")) {
        output_line("Scrub:       %s of %s checked",
                    config_size_text(json_get_number(scrub, "checked_bytes")).text,
                    config_size_text(json_get_number(scrub, "total_bytes")).text);
    }
    if (count(scrub, "lost_blocks") > 0) {
        output_line("Damage:      the scrub found %u blocks beyond repair",
                    count(scrub, "lost_blocks"));
    }
}

static void print_text(yyjson_val *status)
{
    output_line("Health:      %s", json_get_text(status, "health"));
    if (json_get_text(status, "waiting_for")[0] != '\0') {
        output_line("Waiting for: %s", json_get_text(status, "waiting_for"));
    }
    output_line("Tolerates:   %u more %s", count(status, "failures_tolerated"),
                count(status, "failures_tolerated") == 1 ? "failure" : "failures");
    if (yyjson_obj_get(status, "nodes") == NULL) {
        output_line("No node that answers is running; %s is %s.", json_get_text(status, "node"),
                    json_get_text(status, "state"));
        return;
    }
    output_line("Cluster:     %s, stripe %u+%u", json_get_text(status, "cluster"),
                count(status, "data_pieces"), count(status, "parity_pieces"));
    output_line("Space:       %s free of %s",
                config_size_text(json_get_number(status, "usable_free_bytes")).text,
                config_size_text(json_get_number(status, "usable_bytes")).text);
    output_line("Up:          %u of %u nodes, %u of %u drives, %u of %u shards",
                count(status, "nodes_up"), count(status, "node_count"), count(status, "drives_up"),
                count(status, "drive_count"), count(status, "shards_serving"),
                count(status, "shard_count"));
    print_upkeep(status);
    if (json_get_text(status, "leader")[0] == '\0') {
        output_line("There is no leader, so this is only what %s last knew.",
                    json_get_text(status, "node"));
    }
    printf("\n");
    tables_print_nodes(status);
}

static int show(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    yyjson_doc *answer = NULL;
    int status = inquiry_status(remote, &answer, error);
    if (status == 0 && cli_flag(call, "json")) {
        output_json_value(yyjson_doc_get_root(answer));
    } else if (status == 0) {
        print_text(yyjson_doc_get_root(answer));
    }
    yyjson_doc_free(answer);
    return status;
}

CLI_DEFINE_RUN(run, show)

const struct cli_command command_status = {
    .name = "status",
    .summary = "Show the cluster's health, nodes, drives and space",
    .details = "Any node can answer. The exit code is 0 if one did, whatever the health.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON},
    .run = run,
};
