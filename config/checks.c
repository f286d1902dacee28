#include "config/checks.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "config/capacity.h"
#include "config/keys.h"
#include "config/values.h"

static int blame(const struct config_origin *origin, const struct document_section *section,
                 const char *key, struct error *error)
{
    return document_blame(origin->document, keys_line(section, key), error);
}

static int check_host(uint32_t address, struct config_subnet subnet, struct error *error)
{
    if (!config_subnet_contains(subnet, address)) {
        return error_set(error, -EINVAL, "%s is outside the subnet %s",
                         config_address_text(address).text, config_subnet_text(subnet).text);
    }
    if (address == subnet.address || (address | config_subnet_mask(subnet)) == UINT32_MAX) {
        return error_set(error, -EINVAL, "%s is the %s address of %s, which no machine can have",
                         config_address_text(address).text,
                         address == subnet.address ? "network" : "broadcast",
                         config_subnet_text(subnet).text);
    }
    return 0;
}

// The three NFS programs can share a port, and nothing else can.
static int check_ports(const struct config *config, const struct config_origin *origin,
                       struct error *error)
{
    const struct config_ports *ports = &config->network.ports;
    const struct {
        const char *key;
        uint16_t port;
        bool is_nfs;
    } all[] = {
        {"rpc_port", ports->rpc, false},       {"admin_port", ports->admin, false},
        {"health_port", ports->health, false}, {"nfs_port", ports->nfs, true},
        {"mount_port", ports->mount, true},    {"portmap_port", ports->portmap, true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++) {
        for (size_t j = 0; j < i; j++) {
            if (all[i].port == all[j].port && !(all[i].is_nfs && all[j].is_nfs)) {
                error_set(error, -EINVAL, "%s and %s are both %u", all[j].key, all[i].key,
                          all[i].port);
                uint32_t line = max_u64(keys_line(origin->network, all[i].key),
                                        keys_line(origin->network, all[j].key));
                return document_blame(origin->document, line, error);
            }
        }
    }
    return 0;
}

static int check_network(const struct config *config, const struct config_origin *origin,
                         struct error *error)
{
    const struct config_network *network = &config->network;
    if (network->gateway != 0 && check_host(network->gateway, network->subnet, error) != 0) {
        return blame(origin, origin->network, "gateway", error);
    }
    uint32_t server = config->boot.server_address;
    if (server != 0 && check_host(server, network->subnet, error) != 0) {
        return blame(origin, origin->boot, "server_address", error);
    }
    return check_ports(config, origin, error);
}

static int check_address(const struct config *config, const struct config_origin *origin,
                         size_t index, struct error *error)
{
    uint32_t address = config->nodes[index].address;
    if (address == config->network.gateway || address == config->boot.server_address) {
        return error_set(error, -EINVAL, "%s is already the address of the %s",
                         config_address_text(address).text,
                         address == config->network.gateway ? "gateway" : "boot server");
    }
    for (size_t other = 0; other < index; other++) {
        if (config->nodes[other].address == address) {
            return error_set(error, -EINVAL, "%s is already the address of node %s, on line %u",
                             config_address_text(address).text, config->nodes[other].name,
                             keys_line(origin->nodes[other], "address"));
        }
    }
    return check_host(address, config->network.subnet, error);
}

static int check_node(const struct config *config, const struct config_origin *origin, size_t index,
                      struct error *error)
{
    const struct config_node *node = &config->nodes[index];
    const struct document_section *section = origin->nodes[index];
    if (check_address(config, origin, index, error) != 0) {
        return blame(origin, section, "address", error);
    }
    const struct config_node *first =
        node->serial != NULL ? config_node_with_serial(config, node->serial) : node;
    if (first != node) {
        error_set(error, -EINVAL, "%s is already the serial number of node %s, on line %u",
                  node->serial, first->name,
                  keys_line(origin->nodes[first - config->nodes], "serial"));
        return blame(origin, section, "serial", error);
    }
    if (node->macs.count == 0 && node->serial == NULL && node->drives.count == 0) {
        error_set(error, -EINVAL,
                  "[node %s] needs a mac or a serial, by which its machine finds itself, or drives "
                  "if it is hosted",
                  node->name);
        return document_blame(origin->document, section->line, error);
    }
    return 0;
}

struct mac_use {
    struct config_mac mac;
    size_t node;
};

static int compare_uses(const void *left, const void *right)
{
    const struct mac_use *a = left;
    const struct mac_use *b = right;
    int order = memcmp(a->mac.bytes, b->mac.bytes, CONFIG_MAC_BYTES);
    return order != 0 ? order : (a->node > b->node) - (a->node < b->node);
}

static int check_macs(const struct config *config, const struct config_origin *origin,
                      struct error *error)
{
    struct mac_use *uses = NULL;
    size_t count = 0;
    for (size_t node = 0; node < config->node_count; node++) {
        for (size_t i = 0; i < config->nodes[node].macs.count; i++) {
            uses = memory_grow(uses, count, sizeof *uses);
            uses[count++] = (struct mac_use){config->nodes[node].macs.items[i], node};
        }
    }
    if (count > 1) {
        qsort(uses, count, sizeof *uses, compare_uses);
    }
    int status = 0;
    for (size_t i = 1; i < count && status == 0; i++) {
        const struct mac_use *earlier = &uses[i - 1];
        if (memcmp(earlier->mac.bytes, uses[i].mac.bytes, CONFIG_MAC_BYTES) == 0) {
            error_set(error, -EINVAL, "%s is already a MAC of node %s, on line %u",
                      config_mac_text(&earlier->mac).text, config->nodes[earlier->node].name,
                      keys_line(origin->nodes[earlier->node], "mac"));
            status = blame(origin, origin->nodes[uses[i].node], "mac", error);
        }
    }
    free(uses);
    return status;
}

static int check_cluster(const struct config *config, const struct config_origin *origin,
                         struct error *error)
{
    const struct config_cluster *cluster = &config->cluster;
    if ((cluster->drives_per_node == 0) != (cluster->drive_bytes == 0)) {
        error_set(error, -EINVAL, "give drives_per_node and drive_size together, or neither");
        return blame(origin, origin->cluster,
                     cluster->drive_bytes != 0 ? "drive_size" : "drives_per_node", error);
    }
    if (config_check_stripe(cluster->stripe, config->domain_count, config->node_count, error) !=
        0) {
        return blame(origin, origin->cluster, "stripe", error);
    }
    return 0;
}

static int check_exports(const struct config *config, const struct config_origin *origin,
                         struct error *error)
{
    for (size_t i = 0; i < config->export_count; i++) {
        const char *filesystem = config->exports[i].filesystem;
        if (strcmp(filesystem, CONFIG_DEFAULT_FILESYSTEM) != 0) {
            error_set(error, -EINVAL, "there is no file system \"%s\"; a cluster has one, \"%s\"",
                      filesystem, CONFIG_DEFAULT_FILESYSTEM);
            return blame(origin, origin->exports[i], "filesystem", error);
        }
    }
    return 0;
}

int config_check(const struct config *config, const struct config_origin *origin,
                 struct error *error)
{
    int status = check_network(config, origin, error);
    for (size_t i = 0; i < config->node_count && status == 0; i++) {
        status = check_node(config, origin, i, error);
    }
    if (status == 0) {
        status = check_macs(config, origin, error);
    }
    if (status == 0) {
        status = check_cluster(config, origin, error);
    }
    return status != 0 ? status : check_exports(config, origin, error);
}
