#include "config/config.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "config/checks.h"
#include "config/keys.h"
#include "config/values.h"
#include "kernel_glue/file.h"

#define DEFAULT_CONSOLE "ttyS0,115200n8"

static const struct config defaults = {
    .cluster.failure_timeout_ms = 1000,
    .cluster.rebuild_grace_ms = 5 * 60 * 1000,
    .cluster.scrub_period_ms = 7 * 24 * 3600 * 1000,
    .network.mtu = 1500,
    .network.ports =
        {.rpc = 7440, .admin = 443, .health = 80, .nfs = 2049, .mount = 20048, .portmap = 111},
};

// Each add_ function gives the struct that the section's keys fill, or NULL and an error.

static void *add_single(const struct document_section *section,
                        const struct document_section **origin, void *target, struct error *error)
{
    if (section->name[0] != '\0') {
        error_set(error, -EINVAL, "[%s] takes no name in its header", section->kind);
        return NULL;
    }
    if (*origin != NULL) {
        error_set(error, -EINVAL, "[%s] already began on line %u", section->kind, (*origin)->line);
        return NULL;
    }
    *origin = section;
    return target;
}

// Reads the name of a section of which there are many, and records its origin.
static int take_name(const struct document_section *section,
                     const struct document_section **origins, size_t count, size_t limit,
                     char name[CONFIG_NAME_BYTES], struct error *error)
{
    if (section->name[0] == '\0') {
        return error_set(error, -EINVAL, "[%s] needs a name, as in [%s NAME]", section->kind,
                         section->kind);
    }
    if (count == limit) {
        return error_set(error, -EINVAL, "a config holds at most %zu [%s] sections", limit,
                         section->kind);
    }
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(origins[i]->name, section->name) == 0) {
            return error_set(error, -EINVAL, "[%s %s] already began on line %u", section->kind,
                             section->name, origins[i]->line);
        }
    }
    origins[count] = section;
    return config_parse_name(section->name, name, error);
}

static void *add_node(struct config *config, struct config_origin *origin,
                      const struct document_section *section, struct error *error)
{
    struct config_node node = {0};
    if (take_name(section, origin->nodes, config->node_count, CONFIG_NODES_MAX, node.name, error) !=
        0) {
        return NULL;
    }
    config_fold_name(node.name);
    memcpy(node.domain_name, node.name, sizeof node.name);
    config->nodes = memory_grow(config->nodes, config->node_count, sizeof node);
    config->nodes[config->node_count] = node;
    return &config->nodes[config->node_count++];
}

static void *add_export(struct config *config, struct config_origin *origin,
                        const struct document_section *section, struct error *error)
{
    struct config_export export = {
        .filesystem = CONFIG_DEFAULT_FILESYSTEM,
        .squash = CONFIG_SQUASH_ROOT,
        .privileged_ports = true,
    };
    if (take_name(section, origin->exports, config->export_count, CONFIG_EXPORTS_MAX, export.name,
                  error) != 0) {
        return NULL;
    }
    export.path = memory_duplicate("/", sizeof "/");
    config->exports = memory_grow(config->exports, config->export_count, sizeof export);
    config->exports[config->export_count] = export;
    return &config->exports[config->export_count++];
}

static void *add_section(struct config *config, struct config_origin *origin,
                         const struct document_section *section, struct error *error)
{
    switch (keys_kind(section)) {
    case SECTION_CLUSTER:
        return add_single(section, &origin->cluster, &config->cluster, error);
    case SECTION_NETWORK:
        return add_single(section, &origin->network, &config->network, error);
    case SECTION_BOOT:
        return add_single(section, &origin->boot, &config->boot, error);
    case SECTION_NODE:
        return add_node(config, origin, section, error);
    case SECTION_EXPORT:
        return add_export(config, origin, section, error);
    default:
        error_set(error, -EINVAL,
                  "unknown section [%.64s]; there are [cluster], [network], [boot], [node NAME] "
                  "and [export NAME]",
                  section->kind);
        return NULL;
    }
}

static void number_domains(struct config *config)
{
    for (struct config_node *node = config->nodes; node < config->nodes + config->node_count;
         node++) {
        const struct config_node *first = config->nodes;
        while (strcmp(first->domain_name, node->domain_name) != 0) {
            first++;
        }
        node->domain = first == node ? config->domain_count++ : first->domain;
    }
}

static int interpret(struct config *config, struct config_origin *origin, struct error *error)
{
    const struct document *document = origin->document;
    for (size_t i = 0; i < document->section_count; i++) {
        const struct document_section *section = &document->sections[i];
        void *target = add_section(config, origin, section, error);
        if (target == NULL) {
            return document_blame(document, section->line, error);
        }
        int status = keys_apply(document, section, target, error);
        if (status != 0) {
            return status;
        }
    }
    if (origin->cluster == NULL || origin->network == NULL || config->node_count == 0) {
        const char *next = origin->network == NULL ? "network" : "node NAME";
        error_set(error, -EINVAL, "there is no [%s] section",
                  origin->cluster == NULL ? "cluster" : next);
        return document_blame(document, 0, error);
    }
    number_domains(config);
    return config_check(config, origin, error);
}

int config_parse(const char *file_name, const char *text, size_t size, struct config **config,
                 struct error *error)
{
    *config = NULL;
    if (size > CONFIG_FILE_MAX) {
        return error_set(error, -EFBIG, "%s: a config is at most %s", file_name,
                         config_size_text(CONFIG_FILE_MAX).text);
    }
    struct config *parsed = memory_duplicate(&defaults, sizeof defaults);
    parsed->boot.console = memory_duplicate(DEFAULT_CONSOLE, sizeof DEFAULT_CONSOLE);
    parsed->text = memcpy(memory_zeroed(size + 1, 1), text, size);
    parsed->text_size = size;

    struct document document;
    int status = document_read(file_name, text, size, &document, error);
    if (status == 0) {
        status = interpret(parsed, &(struct config_origin){.document = &document}, error);
    }
    document_release(&document);
    if (status != 0) {
        config_free(parsed);
        return status;
    }
    *config = parsed;
    return 0;
}

int config_load(const char *path, struct config **config, struct error *error)
{
    char *text = NULL;
    size_t size = 0;
    *config = NULL;
    int status = file_read(path, CONFIG_FILE_MAX, &text, &size, error);
    if (status == 0) {
        status = config_parse(path, text, size, config, error);
    }
    free(text);
    return status;
}

static void free_strings(struct config_strings *strings)
{
    for (size_t i = 0; i < strings->count; i++) {
        free(strings->items[i]);
    }
    free(strings->items);
}

void config_free(struct config *config)
{
    if (config == NULL) {
        return;
    }
    for (size_t i = 0; i < config->node_count; i++) {
        free(config->nodes[i].macs.items);
        free(config->nodes[i].serial);
        free_strings(&config->nodes[i].drives);
    }
    for (size_t i = 0; i < config->export_count; i++) {
        free(config->exports[i].path);
        free(config->exports[i].clients.items);
    }
    free(config->nodes);
    free(config->exports);
    free(config->boot.console);
    free(config->boot.server_interface);
    free_strings(&config->boot.modules);
    free_strings(&config->boot.firmware);
    free(config->text);
    free(config);
}

const struct config_node *config_node_named(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->node_count; i++) {
        if (strcasecmp(config->nodes[i].name, name) == 0) {
            return &config->nodes[i];
        }
    }
    return NULL;
}

const struct config_node *config_node_with_mac(const struct config *config,
                                               const uint8_t mac[CONFIG_MAC_BYTES])
{
    for (size_t i = 0; i < config->node_count; i++) {
        const struct config_macs *macs = &config->nodes[i].macs;
        for (size_t j = 0; j < macs->count; j++) {
            if (memcmp(macs->items[j].bytes, mac, CONFIG_MAC_BYTES) == 0) {
                return &config->nodes[i];
            }
        }
    }
    return NULL;
}

const struct config_node *config_node_with_serial(const struct config *config, const char *serial)
{
    while (isspace((unsigned char)*serial)) {
        serial++;
    }
    size_t length = strlen(serial);
    while (length > 0 && isspace((unsigned char)serial[length - 1])) {
        length--;
    }
    for (size_t i = 0; i < config->node_count; i++) {
        const char *own = config->nodes[i].serial;
        if (own != NULL && strlen(own) == length && strncasecmp(own, serial, length) == 0) {
            return &config->nodes[i];
        }
    }
    return NULL;
}
