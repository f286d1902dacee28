#include <stdio.h>

#include "admin/cli/commands.h"
#include "admin/output.h"
#include "base/memory.h"
#include "config/capacity.h"
#include "config/values.h"

static const char *const squash_names[] = {
    [CONFIG_SQUASH_ROOT] = "root",
    [CONFIG_SQUASH_NONE] = "none",
    [CONFIG_SQUASH_ALL] = "all",
};

// With no planned drives, each node counts as one of 1 TiB, which still gives the ratios.
static struct config_capacity planned_capacity(const struct config *config)
{
    const struct config_cluster *cluster = &config->cluster;
    uint64_t node_bytes = cluster->drives_per_node * cluster->drive_bytes;
    uint64_t *domain_bytes = memory_zeroed(config->domain_count, sizeof *domain_bytes);
    for (size_t i = 0; i < config->node_count; i++) {
        domain_bytes[config->nodes[i].domain] += node_bytes != 0 ? node_bytes : TIB;
    }
    struct config_capacity capacity =
        config_capacity(cluster->stripe, domain_bytes, config->domain_count);
    free(domain_bytes);
    return capacity;
}

// 0 if it depends on drives that the config does not describe.
static uint64_t chunk_bytes(const struct config_cluster *cluster)
{
    if (cluster->chunk_bytes != 0 || cluster->drive_bytes == 0) {
        return cluster->chunk_bytes;
    }
    return config_default_chunk_bytes(cluster->drive_bytes);
}

static uint32_t spare_domains(const struct config *config)
{
    struct config_stripe stripe = config->cluster.stripe;
    return config->domain_count - stripe.data_pieces - stripe.parity_pieces;
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100.0 * (double)part / (double)whole;
}

// ---- As text

static void print_capacity(const struct config *config)
{
    struct config_capacity capacity = planned_capacity(config);
    double share = percent(capacity.usable_bytes, capacity.raw_bytes);
    if (config->cluster.drive_bytes == 0) {
        output_line(
            "Holds:     %.1f%% of the drives' size, before reserves, if all nodes are equal",
            share);
    } else {
        output_line("Holds:     %s (%.1f TB) before reserves, which is %.1f%% of %s",
                    config_size_text(capacity.usable_bytes).text,
                    (double)capacity.usable_bytes / 1e12, share,
                    config_size_text(capacity.raw_bytes).text);
    }
    if (capacity.stranded_bytes > 0) {
        output_line("Warning:   the failure domains are unequal, which leaves %.1f%% of the drives "
                    "unused",
                    percent(capacity.stranded_bytes, capacity.raw_bytes));
    }
}

static void print_export(const struct config_export *export)
{
    printf("Export:    /%s, %s, squash %s, for", export->name,
           export->read_only ? "read-only" : "read-write", squash_names[export->squash]);
    for (size_t i = 0; i < export->clients.count; i++) {
        printf(" %s", config_subnet_text(export->clients.items[i]).text);
    }
    printf("\n");
}

static void print_text(const struct config *config)
{
    const struct config_cluster *cluster = &config->cluster;
    output_line("Cluster:   %s, %zu nodes in %u failure domains, on %s", cluster->name,
                config->node_count, config->domain_count,
                config_subnet_text(config->network.subnet).text);
    output_line("Stripe:    %u+%u, in chunks of %s", cluster->stripe.data_pieces,
                cluster->stripe.parity_pieces,
                chunk_bytes(cluster) != 0 ? config_size_text(chunk_bytes(cluster)).text
                                          : "about a thousandth of the smallest drive");
    print_capacity(config);
    output_line("Survives:  the loss of any %u failure domains, and a power cut of all",
                cluster->stripe.parity_pieces);
    output_line("Spare:     %u failure domains beyond those that a stripe needs",
                spare_domains(config));
    for (size_t i = 0; i < config->export_count; i++) {
        print_export(&config->exports[i]);
    }
    if (config->export_count == 0) {
        output_line("Warning:   there is no [export], so no NFS client can mount it");
    }
}

// ---- As JSON

static void append_text(struct json array, const char *text)
{
    yyjson_mut_arr_add_strcpy(array.document, array.value, text);
}

static void put_strings(struct json object, const char *key, const struct config_strings *strings)
{
    struct json array = json_put_array(object, key);
    for (size_t i = 0; i < strings->count; i++) {
        append_text(array, strings->items[i]);
    }
}

static void put_address(struct json object, const char *key, uint32_t address)
{
    json_put_text(object, key, address != 0 ? config_address_text(address).text : NULL);
}

// 0 stands for a number that only the machines can tell.
static void put_known(struct json object, const char *key, uint64_t number)
{
    if (number != 0) {
        json_put_number(object, key, number);
    } else {
        json_put_text(object, key, NULL);
    }
}

static void put_cluster(struct json root, const struct config *config)
{
    const struct config_cluster *cluster = &config->cluster;
    struct config_capacity capacity = planned_capacity(config);
    json_put_text(root, "cluster", cluster->name);
    json_put_number(root, "data_pieces", cluster->stripe.data_pieces);
    json_put_number(root, "parity_pieces", cluster->stripe.parity_pieces);
    json_put_number(root, "failure_domains", config->domain_count);
    json_put_number(root, "spare_domains", spare_domains(config));
    json_put_number(root, "failures_tolerated", cluster->stripe.parity_pieces);
    put_known(root, "raw_bytes", cluster->drive_bytes != 0 ? capacity.raw_bytes : 0);
    put_known(root, "usable_bytes", cluster->drive_bytes != 0 ? capacity.usable_bytes : 0);
    put_known(root, "chunk_bytes", chunk_bytes(cluster));
    put_known(root, "threads", cluster->threads);
    put_known(root, "memory_bytes", cluster->memory_bytes);
    json_put_number(root, "failure_timeout_ms", cluster->failure_timeout_ms);
    json_put_number(root, "rebuild_grace_ms", cluster->rebuild_grace_ms);
    json_put_number(root, "scrub_period_ms", cluster->scrub_period_ms);
}

static void put_network(struct json object, const struct config_network *network)
{
    json_put_text(object, "subnet", config_subnet_text(network->subnet).text);
    put_address(object, "gateway", network->gateway);
    json_put_number(object, "mtu", network->mtu);
    json_put_number(object, "rpc_port", network->ports.rpc);
    json_put_number(object, "admin_port", network->ports.admin);
    json_put_number(object, "health_port", network->ports.health);
    json_put_number(object, "nfs_port", network->ports.nfs);
    json_put_number(object, "mount_port", network->ports.mount);
    json_put_number(object, "portmap_port", network->ports.portmap);
}

static void put_boot(struct json object, const struct config_boot *boot)
{
    json_put_text(object, "console", boot->console);
    put_strings(object, "modules", &boot->modules);
    put_strings(object, "firmware", &boot->firmware);
    json_put_text(object, "server_interface", boot->server_interface);
    put_address(object, "server_address", boot->server_address);
}

static void put_node(struct json object, const struct config_node *node)
{
    json_put_text(object, "name", node->name);
    put_address(object, "address", node->address);
    json_put_text(object, "domain", node->domain_name);
    json_put_text(object, "serial", node->serial);
    struct json macs = json_put_array(object, "macs");
    for (size_t i = 0; i < node->macs.count; i++) {
        append_text(macs, config_mac_text(&node->macs.items[i]).text);
    }
    put_strings(object, "drives", &node->drives);
}

static void put_export(struct json object, const struct config_export *export)
{
    json_put_text(object, "name", export->name);
    json_put_text(object, "filesystem", export->filesystem);
    json_put_text(object, "path", export->path);
    struct json clients = json_put_array(object, "clients");
    for (size_t i = 0; i < export->clients.count; i++) {
        append_text(clients, config_subnet_text(export->clients.items[i]).text);
    }
    json_put_flag(object, "read_only", export->read_only);
    json_put_text(object, "squash", squash_names[export->squash]);
    json_put_flag(object, "privileged_ports", export->privileged_ports);
    if (export->local_user.is_set) {
        json_put_number(object, "local_user", export->local_user.id);
    }
}

static void print_json(const struct config *config)
{
    struct json root = json_create();
    put_cluster(root, config);
    put_network(json_put_object(root, "network"), &config->network);
    put_boot(json_put_object(root, "boot"), &config->boot);
    struct json nodes = json_put_array(root, "nodes");
    for (size_t i = 0; i < config->node_count; i++) {
        put_node(json_append_object(nodes), &config->nodes[i]);
    }
    struct json exports = json_put_array(root, "exports");
    for (size_t i = 0; i < config->export_count; i++) {
        put_export(json_append_object(exports), &config->exports[i]);
    }
    output_json(root);
}

static int run(const struct cli_call *call, struct error *error)
{
    struct config *config = NULL;
    int status = config_load(call->operands[0], &config, error);
    if (status != 0) {
        return status;
    }
    if (cli_flag(call, "json")) {
        print_json(config);
    } else {
        print_text(config);
    }
    config_free(config);
    return 0;
}

const struct cli_command command_config_check = {
    .name = "config check",
    .operands = {"FILE"},
    .summary = "Check a config, and say what the layout holds and survives",
    .details = "With --json it also shows every setting, with the defaults filled in.",
    .options = {CLI_OPTION_JSON},
    .run = run,
};
