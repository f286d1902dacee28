// The config of a local cluster.
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/local/site.h"
#include "base/memory.h"
#include "base/random.h"
#include "config/capacity.h"
#include "config/values.h"

#define DEFAULT_NODES 6
#define DEFAULT_DRIVE_BYTES (4 * GIB)
#define DEFAULT_MEMORY_BYTES (256 * MIB)
#define LWIP_SUBNET 0x0a4d0000 // 10.77.0.0; each cluster has a namespace, so they can all use it
#define LOOPBACK_NETWORK 0x7f000000
#define SUBNET_BITS 24
#define PORT_COUNT 6
#define PORT_FIRST 10000
#define PORT_LIMIT 32000 // where the kernel's ephemeral ports begin, roughly
#define PORT_ATTEMPTS 100

struct placement {
    uint32_t tag;
    struct config_subnet subnet;
    uint16_t first_port;
};

static struct local_shape with_defaults(struct local_shape shape)
{
    if (shape.stripe.data_pieces == 0) {
        shape.stripe = (struct config_stripe){4, 2};
    }
    if (shape.nodes == 0) {
        shape.nodes = max_u64(DEFAULT_NODES, config_domains_needed(shape.stripe));
    }
    shape.drives = shape.drives != 0 ? shape.drives : 1;
    shape.drive_bytes = shape.drive_bytes != 0 ? shape.drive_bytes : DEFAULT_DRIVE_BYTES;
    shape.threads = shape.threads != 0 ? shape.threads : 1;
    shape.memory_bytes = shape.memory_bytes != 0 ? shape.memory_bytes : DEFAULT_MEMORY_BYTES;
    return shape;
}

static bool port_is_free(uint32_t ip, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(ip)}};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0) {
        return false;
    }
    bool is_free = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return is_free;
}

// Each cluster takes a random /24 of 127.0.0.0/8 and random ports, so that it also keeps clear of
// clusters that are down at the moment.
static int place(enum local_net net, struct placement *placement, struct error *error)
{
    struct random random;
    ASSERT(getrandom(&random, sizeof random, 0) == sizeof random);
    *placement = (struct placement){
        .tag = (uint32_t)random_next(&random),
        .subnet = {LWIP_SUBNET, SUBNET_BITS},
        .first_port = PORT_FIRST,
    };
    if (net == LOCAL_NET_LWIP) {
        return 0;
    }
    for (int attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
        placement->subnet.address = LOOPBACK_NETWORK | (1 + random_below(&random, 254)) << 16 |
                                    random_below(&random, 256) << 8;
        placement->first_port = PORT_FIRST + random_below(&random, PORT_LIMIT - PORT_FIRST);
        uint16_t count = 0;
        while (count < PORT_COUNT &&
               port_is_free(placement->subnet.address + 1, placement->first_port + count)) {
            count++;
        }
        if (count == PORT_COUNT) {
            return 0;
        }
    }
    return error_set_errno(error, -errno, "cannot find free ports on loopback");
}

static void write_node(FILE *file, struct config_subnet subnet, uint32_t node, uint32_t drives)
{
    (void)fprintf(file, "\n[node node%u]\naddress = %s\ndrives =", node,
                  config_address_text(subnet.address + node).text);
    for (uint32_t drive = 1; drive <= drives; drive++) {
        (void)fprintf(file, " node%u/drive%u.img%s", node, drive, drive < drives ? "," : "\n");
    }
}

// What is not given keeps the config's default.
static void write_period(FILE *file, const char *key, uint32_t milliseconds)
{
    if (milliseconds != 0) {
        (void)fprintf(file, "%s = %u ms\n", key, milliseconds);
    }
}

static void write_settings(FILE *file, const struct local_shape *shape,
                           const struct placement *placement)
{
    static const char *const ports[PORT_COUNT] = {"rpc", "admin", "health",
                                                  "nfs", "mount", "portmap"};
    bool is_lwip = shape->net == LOCAL_NET_LWIP;
    (void)fprintf(file,
                  "# Written by `weft local up`. Threads, memory, the periods and the\n"
                  "# exports can be changed here, and take effect as nodes start.\n\n"
                  "[cluster]\nname = local-%08x\nstripe = %u+%u\nthreads = %u\n"
                  "memory = %" PRIu64 " MiB\ndrives_per_node = %u\ndrive_size = %" PRIu64 " MiB\n",
                  placement->tag, shape->stripe.data_pieces, shape->stripe.parity_pieces,
                  shape->threads, shape->memory_bytes / MIB, shape->drives,
                  shape->drive_bytes / MIB);
    write_period(file, "failure_timeout", shape->failure_timeout_ms);
    write_period(file, "rebuild_grace", shape->rebuild_grace_ms);
    (void)fprintf(file, "\n[network]\nsubnet = %s\n%s", config_subnet_text(placement->subnet).text,
                  is_lwip ? "mtu = 9000\n" : "");
    for (int i = 0; i < PORT_COUNT; i++) {
        (void)fprintf(file, "%s_port = %d\n", ports[i], placement->first_port + i);
    }
    for (uint32_t node = 1; node <= shape->nodes; node++) {
        write_node(file, placement->subnet, node, shape->drives);
    }
    struct config_subnet clients = {LOOPBACK_NETWORK, 8};
    if (is_lwip) {
        clients = (struct config_subnet){site_client_address(placement->subnet), 32};
    }
    (void)fprintf(file, "\n[export %s]\nclients = %s\nsquash = none\nprivileged_ports = no\n",
                  CONFIG_DEFAULT_FILESYSTEM, config_subnet_text(clients).text);
    if (!is_lwip) { // whose namespace only root can enter
        (void)fprintf(file, "local_user = %u\n", geteuid());
    }
}

int site_compose_config(const struct local_shape *shape, char **text, struct error *error)
{
    struct local_shape full = with_defaults(*shape);
    if (full.net == LOCAL_NET_LWIP && geteuid() != 0) {
        return error_set(error, -EPERM, "--net lwip needs root, to make a network namespace");
    }
    struct placement placement;
    int status = config_check_stripe(full.stripe, full.nodes, full.nodes, error);
    if (status == 0) {
        status = place(full.net, &placement, error);
    }
    if (status == 0) {
        size_t size = 0;
        FILE *file = open_memstream(text, &size);
        ASSERT(file != NULL);
        write_settings(file, &full, &placement);
        ASSERT(fclose(file) == 0);
    }
    return status;
}

int site_check_shape(const struct site *site, const struct local_shape *shape, struct error *error)
{
    const struct config_cluster *cluster = &site->config->cluster;
    const struct {
        const char *option;
        uint64_t wanted;
        uint64_t actual;
    } values[] = {
        {"nodes", shape->nodes, site->config->node_count},
        {"drives", shape->drives, cluster->drives_per_node},
        {"drive-size", shape->drive_bytes / MIB, cluster->drive_bytes / MIB},
        {"threads", shape->threads, cluster->threads},
        {"memory", shape->memory_bytes / MIB, cluster->memory_bytes / MIB},
        {"failure-timeout", shape->failure_timeout_ms, cluster->failure_timeout_ms},
        {"rebuild-grace", shape->rebuild_grace_ms, cluster->rebuild_grace_ms},
        {"stripe", shape->stripe.data_pieces, cluster->stripe.data_pieces},
        {"stripe", shape->stripe.parity_pieces, cluster->stripe.parity_pieces},
        {"net", shape->net, site_uses_lwip(site) ? LOCAL_NET_LWIP : LOCAL_NET_SOCKETS},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
        if (values[i].wanted != 0 && values[i].wanted != values[i].actual) {
            return error_set(
                error, -EEXIST,
                "the cluster in %s was made with another --%s (see its " SITE_CONFIG_FILE
                "); leave the option out, or use a new directory",
                site->directory, values[i].option);
        }
    }
    return 0;
}

// ---- Growing

// Puts `addition` at `offset` of the config's text, and stores that only if it parses.
static int insert(struct site *site, size_t offset, const char *addition, struct error *error)
{
    const char *old = site->config->text;
    char *text = NULL;
    ASSERT(asprintf(&text, "%.*s%s%s", (int)offset, old, addition, old + offset) >= 0);
    struct file_path path = site_path(site, SITE_CONFIG_FILE);
    struct config *config = NULL;
    int status = config_parse(path.text, text, strlen(text), &config, error);
    if (status == 0) {
        status = file_write_private(path.text, text, error);
    }
    free(text);
    if (status != 0) {
        config_free(config);
        return status;
    }
    config_free(site->config);
    site->config = config;
    return 0;
}

int site_append_node(struct site *site, struct error *error)
{
    const struct config *config = site->config;
    if (config->node_count >= LOCAL_NODES_MAX) {
        return error_set(error, -ENOSPC, "a local cluster has at most %d nodes", LOCAL_NODES_MAX);
    }
    char *section = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&section, &size);
    ASSERT(file != NULL);
    write_node(file, config->network.subnet, config->node_count + 1,
               max_u64(1, config->cluster.drives_per_node));
    ASSERT(fclose(file) == 0);
    int status = insert(site, config->text_size, section, error);
    free(section);
    return status;
}

int site_append_drive(struct site *site, const struct config_node *node, const char *path,
                      struct error *error)
{
    const char *text = site->config->text;
    const char *last = node->drives.count > 0 ? node->drives.items[node->drives.count - 1] : NULL;
    const char *found = last != NULL ? strstr(text, last) : NULL;
    if (found == NULL || strstr(found + 1, last) != NULL) {
        return error_set(error, -EINVAL,
                         "cannot tell where " SITE_CONFIG_FILE
                         " lists the drives of %s; add %s there, and run `weft drive add`",
                         node->name, path);
    }
    const char *end = found + strlen(last);
    end += strspn(end, "\"'");
    return insert(site, end - text, file_path(", %s", path).text, error);
}
