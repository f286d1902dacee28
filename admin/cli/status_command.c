#include <stdio.h>

#include "admin/cli/target.h"
#include "admin/operator/inquiry.h"
#include "admin/output.h"
#include "config/values.h"

static unsigned count(yyjson_val *object, const char *key)
{
    return (unsigned)json_get_number(object, key);
}

static const char *role_of(yyjson_val *status, yyjson_val *node)
{
    if (strcmp(json_get_text(node, "name"), json_get_text(status, "leader")) == 0) {
        return "leader";
    }
    return json_get_flag(node, "voter") ? "voter" : "-";
}

struct widths {
    int name;
    int domain;
};

static void print_node(yyjson_val *status, yyjson_val *node, struct widths widths)
{
    yyjson_val *drives = yyjson_obj_get(node, "drives");
    size_t up = 0;
    size_t damaged = 0;
    uint64_t free_bytes = 0;
    yyjson_arr_iter iterator = yyjson_arr_iter_with(drives);
    for (yyjson_val *drive = NULL; (drive = yyjson_arr_iter_next(&iterator)) != NULL;) {
        up += json_get_flag(drive, "up");
        damaged += json_get_flag(drive, "damaged");
        free_bytes += json_get_flag(drive, "up") ? json_get_number(drive, "raw_free_bytes") : 0;
    }
    char fraction[48];
    (void)snprintf(fraction, sizeof fraction, "%zu/%zu", up, yyjson_arr_size(drives));
    output_line("%-*s  %-15s  %-*s  %-5s  %-6s  %-6s  %s%s", widths.name,
                json_get_text(node, "name"), json_get_text(node, "address"), widths.domain,
                json_get_text(node, "domain"), json_get_flag(node, "up") ? "up" : "down",
                role_of(status, node), fraction, up > 0 ? config_size_text(free_bytes).text : "-",
                damaged > 0 ? "  (replace a damaged drive; --json says which)" : "");
}

static void print_nodes(yyjson_val *status)
{
    yyjson_val *nodes = yyjson_obj_get(status, "nodes");
    struct widths widths = {sizeof "NODE" - 1, sizeof "DOMAIN" - 1};
    yyjson_arr_iter iterator = yyjson_arr_iter_with(nodes);
    for (yyjson_val *node = NULL; (node = yyjson_arr_iter_next(&iterator)) != NULL;) {
        widths.name = (int)max_u64(widths.name, strlen(json_get_text(node, "name")));
        widths.domain = (int)max_u64(widths.domain, strlen(json_get_text(node, "domain")));
    }
    printf("\n");
    output_line("%-*s  %-15s  %-*s  %-5s  %-6s  %-6s  %s", widths.name, "NODE", "ADDRESS",
                widths.domain, "DOMAIN", "STATE", "ROLE", "DRIVES", "RAW FREE");
    iterator = yyjson_arr_iter_with(nodes);
    for (yyjson_val *node = NULL; (node = yyjson_arr_iter_next(&iterator)) != NULL;) {
        print_node(status, node, widths);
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
    if (json_get_text(status, "leader")[0] == '\0') {
        output_line("There is no leader, so this is only what %s last knew.",
                    json_get_text(status, "node"));
    }
    print_nodes(status);
}

static int inquire(const struct remote *remote, void *argument, struct error *error)
{
    return inquiry_status(remote, argument, error);
}

static int run(const struct cli_call *call, struct error *error)
{
    yyjson_doc *answer = NULL;
    int status = cli_run_on_target(call, inquire, &answer, error);
    if (status == 0 && cli_flag(call, "json")) {
        output_json((struct json){.document = yyjson_doc_mut_copy(answer, NULL)});
    } else if (status == 0) {
        print_text(yyjson_doc_get_root(answer));
    }
    yyjson_doc_free(answer);
    return status;
}

const struct cli_command command_status = {
    .name = "status",
    .summary = "Show the cluster's health, nodes, drives and space",
    .details = "Any node can answer. The exit code is 0 if one did, whatever the health.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON},
    .run = run,
};
