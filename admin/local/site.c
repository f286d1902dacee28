#include "admin/local/site.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "admin/operator/credential.h"
#include "base/memory.h"
#include "net/address.h"
#include "nvme/file_device.h"

#define CREATED_FILE "created"
#define ENVIRONMENT_FILE "env"

struct file_path site_path(const struct site *site, const char *name)
{
    return file_path("%s/%s", site->directory, name);
}

struct file_path site_node_path(const struct site *site, const struct config_node *node,
                                const char *name)
{
    return file_path("%s/%s/%s", site->directory, node->name, name);
}

static int lock(struct site *site, struct error *error)
{
    site->lock = open(site->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (site->lock < 0 || flock(site->lock, LOCK_EX) != 0) {
        return error_set_errno(error, -errno, "cannot lock %s", site->directory);
    }
    return 0;
}

static int write_config(const struct site *site, const struct local_shape *shape,
                        struct error *error)
{
    static const char *const ours[] = {ENVIRONMENT_FILE, CREATED_FILE, SITE_CREDENTIAL_DIRECTORY,
                                       "node1"};
    for (size_t i = 0; i < ARRAY_LENGTH(ours); i++) {
        if (file_exists(site_path(site, ours[i]).text)) {
            return error_set(error, -EEXIST,
                             "%s has \"%s\" but no " SITE_CONFIG_FILE "; choose another directory",
                             site->directory, ours[i]);
        }
    }
    char *text = NULL;
    int status = site_compose_config(shape, &text, error);
    if (status == 0) {
        status = file_write_private(site_path(site, SITE_CONFIG_FILE).text, text, error);
    }
    free(text);
    return status;
}

int site_open(const char *directory, const struct local_shape *shape, enum site_access sharing,
              struct site *site, struct error *error)
{
    *site = (struct site){.lock = -1};
    int status = shape != NULL ? file_make_directories(directory, error) : 0;
    if (status == 0 && realpath(directory, site->directory) == NULL) {
        status = error_set_errno(error, -errno, "there is no local cluster in %s", directory);
    }
    if (status == 0 && sharing == SITE_EXCLUSIVE) {
        status = lock(site, error);
    }
    struct file_path config = site_path(site, SITE_CONFIG_FILE);
    if (status == 0 && access(config.text, F_OK) != 0 && errno == ENOENT) {
        status = shape != NULL
                     ? write_config(site, shape, error)
                     : error_set(error, -ENOENT, "there is no local cluster in %s", directory);
    }
    if (status == 0) {
        status = config_load(config.text, &site->config, error);
    }
    if (status == 0 && shape != NULL) {
        status = site_check_shape(site, shape, error);
    }
    return status;
}

void site_close(struct site *site)
{
    if (site->lock >= 0) {
        close(site->lock);
    }
    config_free(site->config);
}

bool site_is_created(const struct site *site)
{
    return file_exists(site_path(site, CREATED_FILE).text);
}

int site_mark_created(const struct site *site, struct error *error)
{
    return file_write_private(site_path(site, CREATED_FILE).text, "", error);
}

int site_provision_node(const struct site *site, const struct config_node *node,
                        uint64_t drive_bytes, struct error *error)
{
    int status = file_make_directories(site_path(site, node->name).text, error);
    for (size_t i = 0; i < node->drives.count && status == 0; i++) {
        struct file_path path = site_path(site, node->drives.items[i]);
        if (!file_exists(path.text)) {
            status = file_device_create(path.text, drive_bytes, error);
        }
    }
    return status;
}

int site_provision(const struct site *site, struct error *error)
{
    bool made = false;
    int status = credential_ensure(site_path(site, SITE_CREDENTIAL_DIRECTORY).text,
                                   site->config->cluster.name, &made, error);
    for (size_t i = 0; i < site->config->node_count && status == 0; i++) {
        status = site_provision_node(site, &site->config->nodes[i],
                                     site->config->cluster.drive_bytes, error);
    }
    return status;
}

static void put_variable(FILE *script, const char *name, const char *value)
{
    (void)fprintf(script, "export %s='", name);
    for (const char *next = value; *next != '\0'; next++) {
        (void)(*next == '\'' ? fputs("'\\''", script) : fputc(*next, script));
    }
    (void)fputs("'\n", script);
}

// Exports NAME for the first node, and NAMES for all, with spaces between.
static void put_urls(FILE *script, const struct config *config, const char *name,
                     const char *scheme, const char *rest)
{
    (void)fprintf(script, "export %s='%s://%s%s'\nexport %sS='", name, scheme,
                  net_ip_text(config->nodes[0].address).text, rest, name);
    for (size_t i = 0; i < config->node_count; i++) {
        (void)fprintf(script, "%s%s://%s%s", i > 0 ? " " : "", scheme,
                      net_ip_text(config->nodes[i].address).text, rest);
    }
    (void)fputs("'\n", script);
}

int site_write_environment(const struct site *site, struct error *error)
{
    char *text = NULL;
    size_t size = 0;
    FILE *script = open_memstream(&text, &size);
    ASSERT(script != NULL);
    (void)fputs("# Source this file to use the local cluster. `weft local up` rewrites it.\n",
                script);
    put_variable(script, "WEFT_CONFIG", site_path(site, SITE_CONFIG_FILE).text);
    put_variable(script, "WEFT_CREDENTIAL", site_path(site, SITE_CREDENTIAL_DIRECTORY).text);
    if (site_uses_lwip(site)) {
        put_variable(script, "WEFT_NETNS", site_namespace(site).text);
    } else {
        (void)fputs("unset WEFT_NETNS\n", script);
    }

    const struct config_ports *ports = &site->config->network.ports;
    char rest[64];
    (void)snprintf(rest, sizeof rest, ":%u/health", ports->health);
    put_urls(script, site->config, "WEFT_HEALTH_URL", "http", rest);
    (void)snprintf(rest, sizeof rest, "/" CONFIG_DEFAULT_FILESYSTEM "?nfsport=%u&mountport=%u",
                   ports->nfs, ports->mount);
    put_urls(script, site->config, "WEFT_NFS_URL", "nfs", rest);

    ASSERT(fclose(script) == 0);
    int status = file_write_private(site_path(site, ENVIRONMENT_FILE).text, text, error);
    free(text);
    return status;
}
