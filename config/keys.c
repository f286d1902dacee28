#include "config/keys.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "config/values.h"

#define KEYS_PER_SECTION_MAX 16
#define PATH_LENGTH_MAX 1024
#define INTERFACE_LENGTH_MAX 15
#define WORD_LENGTH_MAX 64

struct key;

// Stores one value, or one item of a list. It may change `text`.
typedef int (*key_reader)(const struct key *key, char *text, void *field, struct error *error);

struct key {
    const char *name;
    size_t offset;
    key_reader read;
    uint64_t least; // of a number or size
    uint64_t most;  // of a number or size, or the length of a text
    const char *alias;
    bool is_list;
    bool required;
};

// ---- Single values

static int read_number(const struct key *key, char *text, void *field, struct error *error)
{
    return config_parse_number(text, key->least, key->most, field, error);
}

static int read_port(const struct key *key, char *text, void *field, struct error *error)
{
    uint32_t port = 0;
    int status = config_parse_number(text, 1, UINT16_MAX, &port, error);
    *(uint16_t *)field = (uint16_t)port;
    return status;
}

static int read_user(const struct key *key, char *text, void *field, struct error *error)
{
    struct config_user *user = field;
    user->is_set = true;
    return config_parse_number(text, 0, UINT32_MAX - 1, &user->id, error);
}

static int read_flag(const struct key *key, char *text, void *field, struct error *error)
{
    return config_parse_flag(text, field, error);
}

static int read_size(const struct key *key, char *text, void *field, struct error *error)
{
    int status = config_parse_size(text, field, error);
    return status != 0 ? status
                       : config_check_size(*(uint64_t *)field, key->least, key->most, error);
}

static int read_label_size(const struct key *key, char *text, void *field, struct error *error)
{
    int status = config_parse_label_size(text, field, error);
    return status != 0 ? status
                       : config_check_size(*(uint64_t *)field, key->least, key->most, error);
}

static int read_chunk_size(const struct key *key, char *text, void *field, struct error *error)
{
    int status = read_size(key, text, field, error);
    if (status == 0 && *(uint64_t *)field % MIB != 0) {
        return error_set(error, -EINVAL, "%.64s is not a whole number of MiB", text);
    }
    return status;
}

static int read_duration(const struct key *key, char *text, void *field, struct error *error)
{
    int status = config_parse_duration(text, field, error);
    return status != 0 ? status
                       : config_check_duration(*(uint32_t *)field, key->least, key->most, error);
}

static int read_stripe(const struct key *key, char *text, void *field, struct error *error)
{
    return config_parse_stripe(text, field, error);
}

static int read_address(const struct key *key, char *text, void *field, struct error *error)
{
    int status = config_parse_address(text, field, error);
    if (status == 0 && *(uint32_t *)field == 0) {
        return error_set(error, -EINVAL, "0.0.0.0 is not the address of a machine");
    }
    return status;
}

static int read_subnet(const struct key *key, char *text, void *field, struct error *error)
{
    if (strchr(text, '/') == NULL) {
        return error_set(error, -EINVAL, "\"%.64s\" lacks a prefix length, as in 10.0.0.0/24",
                         text);
    }
    return config_parse_subnet(text, field, error);
}

static int read_name(const struct key *key, char *text, void *field, struct error *error)
{
    int status = config_parse_name(text, field, error);
    config_fold_name(field);
    return status;
}

static int read_squash(const struct key *key, char *text, void *field, struct error *error)
{
    static const struct {
        const char *word;
        const char *as_in_exports; // the spelling of /etc/exports
    } words[] = {
        [CONFIG_SQUASH_ROOT] = {"root", "root_squash"},
        [CONFIG_SQUASH_NONE] = {"none", "no_root_squash"},
        [CONFIG_SQUASH_ALL] = {"all", "all_squash"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        if (document_key_is(text, words[i].word) || document_key_is(text, words[i].as_in_exports)) {
            *(enum config_squash *)field = i;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "\"%.64s\" is not root, all or none", text);
}

// ---- Texts

static int read_text(const struct key *key, char *text, void *field, struct error *error)
{
    size_t length = strlen(text);
    if (length == 0 || length > key->most) {
        return error_set(error, -EINVAL, "it must have 1 to %zu characters", (size_t)key->most);
    }
    char **stored = field;
    free(*stored);
    *stored = memory_duplicate(text, length + 1);
    return 0;
}

static int read_restricted(const struct key *key, char *text, void *field, const char *punctuation,
                           struct error *error)
{
    for (const char *next = text; *next != '\0'; next++) {
        if (!isalnum((unsigned char)*next) && strchr(punctuation, *next) == NULL) {
            return error_set(error, -EINVAL, "\"%.64s\" may hold only letters, digits and \"%s\"",
                             text, punctuation);
        }
    }
    return read_text(key, text, field, error);
}

// These become part of the kernel's and other programs' command lines.
static int read_word(const struct key *key, char *text, void *field, struct error *error)
{
    return read_restricted(key, text, field, "-_.", error);
}

static int read_console(const struct key *key, char *text, void *field, struct error *error)
{
    config_fold_name(text);
    char *options = strchr(text, ',');
    if (options != NULL) {
        char *start = options + 1 + strspn(options + 1, " ");
        memmove(options + 1, start, strlen(start) + 1);
    }
    if (strncmp(text, "tty", 3) != 0 && strncmp(text, "hvc", 3) != 0) {
        return error_set(error, -EINVAL, "\"%.64s\" is not a console, such as ttyS1,115200n8",
                         text);
    }
    for (char *letter = text + 3; isalpha((unsigned char)*letter); letter++) {
        *letter = (char)toupper((unsigned char)*letter);
    }
    return read_restricted(key, text, field, ",", error);
}

static int read_serial(const struct key *key, char *text, void *field, struct error *error)
{
    return read_restricted(key, document_unquote(text), field, " -_./:#", error);
}

static bool climbs(const char *path)
{
    for (const char *part = path; *part != '\0'; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            return true;
        }
        part += length;
    }
    return false;
}

static int read_export_path(const struct key *key, char *text, void *field, struct error *error)
{
    if (text[0] != '/' || climbs(text)) {
        return error_set(error, -EINVAL, "\"%.64s\" must begin with '/', and hold no \"..\"", text);
    }
    for (size_t length = strlen(text); length > 1 && text[length - 1] == '/'; length--) {
        text[length - 1] = '\0';
    }
    return read_text(key, text, field, error);
}

// ---- Lists

// Makes room in a struct with `items` and `count`, and gives the new item, zeroed.
#define APPEND(list)                                                                               \
    ((list)->items = memory_grow((list)->items, (list)->count, sizeof *(list)->items),             \
     memset(&(list)->items[(list)->count++], 0, sizeof *(list)->items))

static int check_room(size_t count, struct error *error)
{
    if (count == CONFIG_LIST_MAX) {
        return error_set(error, -EINVAL, "a list holds at most %d items", CONFIG_LIST_MAX);
    }
    return 0;
}

// Items that hold no blanks may also be separated by them.
static int read_words(const struct key *key, char *text, void *field, key_reader read,
                      struct error *error)
{
    int status = 0;
    for (char *word = NULL; status == 0 && (word = strsep(&text, " \t,\"'")) != NULL;) {
        status = word[0] != '\0' ? read(key, word, field, error) : 0;
    }
    return status;
}

static int add_mac(const struct key *key, char *text, void *field, struct error *error)
{
    struct config_macs *macs = field;
    int status = check_room(macs->count, error);
    return status != 0 ? status : config_parse_mac(text, APPEND(macs), error);
}

static int add_macs(const struct key *key, char *text, void *field, struct error *error)
{
    struct config_mac one;
    if (config_parse_mac(text, &one, error) == 0) {
        return add_mac(key, text, field, error); // it may be written with blanks
    }
    return read_words(key, text, field, add_mac, error);
}

static int add_subnet(const struct key *key, char *text, void *field, struct error *error)
{
    struct config_subnets *subnets = field;
    if (strcmp(text, "*") == 0) {
        return error_set(error, -EINVAL, "to admit every address, write 0.0.0.0/0");
    }
    int status = check_room(subnets->count, error);
    return status != 0 ? status : config_parse_subnet(text, APPEND(subnets), error);
}

static int add_subnets(const struct key *key, char *text, void *field, struct error *error)
{
    return read_words(key, text, field, add_subnet, error);
}

static int add_module(const struct key *key, char *text, void *field, struct error *error)
{
    struct config_strings *modules = field;
    config_fold_name(text);
    int status = check_room(modules->count, error);
    return status != 0 ? status : read_word(key, text, APPEND(modules), error);
}

static int add_modules(const struct key *key, char *text, void *field, struct error *error)
{
    return read_words(key, text, field, add_module, error);
}

static int add_path(const struct key *key, char *text, void *field, struct error *error)
{
    struct config_strings *paths = field;
    for (size_t i = 0; i < paths->count; i++) {
        if (strcmp(paths->items[i], text) == 0) {
            return error_set(error, -EINVAL, "%.128s is listed twice", text);
        }
    }
    int status = check_room(paths->count, error);
    return status != 0 ? status : read_text(key, text, APPEND(paths), error);
}

static int add_firmware(const struct key *key, char *text, void *field, struct error *error)
{
    if (text[0] == '/' || climbs(text)) {
        return error_set(error, -EINVAL,
                         "\"%.128s\" is not a path below the firmware folder, such as "
                         "intel/ice/ddp/ice.pkg",
                         text);
    }
    return add_path(key, text, field, error);
}

// ---- The keys of each section

#define KEY(key_name, type, member, reader, ...)                                                   \
    {.name = (key_name), .offset = offsetof(struct type, member), .read = (reader), __VA_ARGS__}

static const struct key cluster_keys[] = {
    KEY("name", config_cluster, name, read_name, .required = true),
    KEY("stripe", config_cluster, stripe, read_stripe, .required = true),
    KEY("chunk_size", config_cluster, chunk_bytes, read_chunk_size, .least = CONFIG_CHUNK_MIN,
        .most = CONFIG_CHUNK_MAX),
    KEY("failure_timeout", config_cluster, failure_timeout_ms, read_duration,
        .least = CONFIG_FAILURE_TIMEOUT_MS_MIN, .most = CONFIG_FAILURE_TIMEOUT_MS_MAX),
    KEY("rebuild_grace", config_cluster, rebuild_grace_ms, read_duration,
        .least = CONFIG_PERIOD_MS_MIN, .most = CONFIG_PERIOD_MS_MAX, .alias = "grace_period"),
    KEY("scrub_period", config_cluster, scrub_period_ms, read_duration,
        .least = CONFIG_PERIOD_MS_MIN, .most = CONFIG_PERIOD_MS_MAX),
    KEY("threads", config_cluster, threads, read_number, .least = 1, .most = CONFIG_THREADS_MAX),
    KEY("memory", config_cluster, memory_bytes, read_size, .least = CONFIG_MEMORY_MIN,
        .most = 64 * TIB),
    KEY("drives_per_node", config_cluster, drives_per_node, read_number, .least = 1,
        .most = CONFIG_LIST_MAX),
    KEY("drive_size", config_cluster, drive_bytes, read_label_size, .least = 16 * MIB,
        .most = 1024 * TIB),
};

static const struct key network_keys[] = {
    KEY("subnet", config_network, subnet, read_subnet, .required = true),
    KEY("gateway", config_network, gateway, read_address),
    KEY("mtu", config_network, mtu, read_number, .least = 1280, .most = 9216),
    KEY("rpc_port", config_network, ports.rpc, read_port),
    KEY("admin_port", config_network, ports.admin, read_port),
    KEY("health_port", config_network, ports.health, read_port),
    KEY("nfs_port", config_network, ports.nfs, read_port),
    KEY("mount_port", config_network, ports.mount, read_port),
    KEY("portmap_port", config_network, ports.portmap, read_port),
};

static const struct key boot_keys[] = {
    KEY("console", config_boot, console, read_console, .most = WORD_LENGTH_MAX),
    KEY("modules", config_boot, modules, add_modules, .most = WORD_LENGTH_MAX, .is_list = true),
    KEY("firmware", config_boot, firmware, add_firmware, .most = PATH_LENGTH_MAX, .is_list = true),
    KEY("server_interface", config_boot, server_interface, read_word, .most = INTERFACE_LENGTH_MAX),
    KEY("server_address", config_boot, server_address, read_address),
};

static const struct key node_keys[] = {
    KEY("address", config_node, address, read_address, .required = true),
    KEY("mac", config_node, macs, add_macs, .alias = "macs", .is_list = true),
    KEY("serial", config_node, serial, read_serial, .most = WORD_LENGTH_MAX,
        .alias = "serial_number"),
    KEY("domain", config_node, domain_name, read_name, .alias = "failure_domain"),
    KEY("drives", config_node, drives, add_path, .most = PATH_LENGTH_MAX, .is_list = true),
};

static const struct key export_keys[] = {
    KEY("clients", config_export, clients, add_subnets, .is_list = true, .required = true),
    KEY("filesystem", config_export, filesystem, read_name),
    KEY("path", config_export, path, read_export_path, .most = PATH_LENGTH_MAX),
    KEY("read_only", config_export, read_only, read_flag),
    KEY("squash", config_export, squash, read_squash),
    KEY("privileged_ports", config_export, privileged_ports, read_flag),
    KEY("local_user", config_export, local_user, read_user),
};

struct schema {
    const char *kind;
    const struct key *keys;
    size_t count;
};

static const struct schema schemas[SECTION_KIND_COUNT] = {
    [SECTION_CLUSTER] = {"cluster", cluster_keys, ARRAY_LENGTH(cluster_keys)},
    [SECTION_NETWORK] = {"network", network_keys, ARRAY_LENGTH(network_keys)},
    [SECTION_BOOT] = {"boot", boot_keys, ARRAY_LENGTH(boot_keys)},
    [SECTION_NODE] = {"node", node_keys, ARRAY_LENGTH(node_keys)},
    [SECTION_EXPORT] = {"export", export_keys, ARRAY_LENGTH(export_keys)},
};

// ---- Applying them

enum section_kind keys_kind(const struct document_section *section)
{
    enum section_kind kind = 0;
    while (kind < SECTION_KIND_COUNT && strcasecmp(section->kind, schemas[kind].kind) != 0) {
        kind++;
    }
    return kind;
}

static const struct key *find_key(const struct schema *schema, const char *name)
{
    for (const struct key *key = schema->keys; key < schema->keys + schema->count; key++) {
        if (document_key_is(name, key->name) ||
            (key->alias != NULL && document_key_is(name, key->alias))) {
            return key;
        }
    }
    return NULL;
}

static int refuse_unknown(const struct schema *schema, const char *name, struct error *error)
{
    char known[256] = "";
    for (size_t i = 0; i < schema->count; i++) {
        size_t length = strlen(known);
        (void)snprintf(known + length, sizeof known - length, "%s%s", i > 0 ? ", " : "",
                       schema->keys[i].name);
    }
    return error_set(error, -EINVAL, "unknown key \"%.64s\"; [%s] has %s", name, schema->kind,
                     known);
}

static int read_value(const struct key *key, char *value, void *field, struct error *error)
{
    if (value[strspn(value, " \t,\"'")] == '\0') {
        return error_set(error, -EINVAL, "the value is empty; give one%s",
                         key->required ? "" : ", or remove the line");
    }
    if (!key->is_list) {
        return key->read(key, document_unquote(value), field, error);
    }
    int status = 0;
    for (char *item = NULL; status == 0 && (item = document_next_item(&value)) != NULL;) {
        item = document_unquote(item);
        status = item[0] != '\0' ? key->read(key, item, field, error) : 0;
    }
    return status;
}

// `lines` has, for each key, the line that gave it, or 0.
static int apply_entry(const struct schema *schema, const struct document_entry *entry,
                       uint32_t *lines, void *target, struct error *error)
{
    const struct key *key = find_key(schema, entry->key);
    if (key == NULL) {
        return refuse_unknown(schema, entry->key, error);
    }
    uint32_t *line = &lines[key - schema->keys];
    if (*line != 0) {
        return error_set(error, -EINVAL, "%s is already set on line %u%s", key->name, *line,
                         key->is_list ? "; list all on one line, with commas" : "");
    }
    *line = entry->line;
    int status = read_value(key, entry->value, (char *)target + key->offset, error);
    return status != 0 ? error_prefix(error, status, "%s", key->name) : 0;
}

int keys_apply(const struct document *document, const struct document_section *section,
               void *target, struct error *error)
{
    const struct schema *schema = &schemas[keys_kind(section)];
    uint32_t lines[KEYS_PER_SECTION_MAX] = {0};
    ASSERT(schema->count <= KEYS_PER_SECTION_MAX);
    for (size_t i = 0; i < section->entry_count; i++) {
        if (apply_entry(schema, &section->entries[i], lines, target, error) != 0) {
            return document_blame(document, section->entries[i].line, error);
        }
    }
    for (size_t i = 0; i < schema->count; i++) {
        if (schema->keys[i].required && lines[i] == 0) {
            error_set(error, -EINVAL, "[%s%s%s] needs \"%s = ...\"", schema->kind,
                      section->name[0] != '\0' ? " " : "", section->name, schema->keys[i].name);
            return document_blame(document, section->line, error);
        }
    }
    return 0;
}

uint32_t keys_line(const struct document_section *section, const char *key)
{
    const struct schema *schema = &schemas[keys_kind(section)];
    for (size_t i = 0; i < section->entry_count; i++) {
        if (find_key(schema, section->entries[i].key) == find_key(schema, key)) {
            return section->entries[i].line;
        }
    }
    return section->line;
}
