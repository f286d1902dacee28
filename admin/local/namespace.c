// The network of `--net lwip`: a namespace with a bridge, and a veth pair for each node.
#include <netinet/in.h>
#include <stdio.h>

#include "admin/local/site.h"
#include "kernel_glue/netlink.h"

#define BRIDGE "bridge"

bool site_uses_lwip(const struct site *site)
{
    return site->config->network.subnet.address >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

struct site_name site_namespace(const struct site *site)
{
    struct site_name name;
    (void)snprintf(name.text, sizeof name.text, "weft-%s", site->config->cluster.name);
    return name;
}

static struct site_name link_name(const struct site *site, const char *kind,
                                  const struct config_node *node)
{
    struct site_name name;
    (void)snprintf(name.text, sizeof name.text, "%s%td", kind, 1 + node - site->config->nodes);
    return name;
}

struct site_name site_interface(const struct site *site, const struct config_node *node)
{
    return link_name(site, "node", node);
}

uint32_t site_client_address(struct config_subnet subnet)
{
    return (subnet.address | ~config_subnet_mask(subnet)) - 1;
}

int site_plug_in(const struct site *site, const struct config_node *node, struct error *error)
{
    if (!site_uses_lwip(site)) {
        return 0;
    }
    return netlink_add_veth(site_interface(site, node).text, link_name(site, "port", node).text,
                            BRIDGE, site->config->network.mtu, error);
}

static int create(const struct site *site, struct error *error)
{
    const struct config *config = site->config;
    const struct config_network *network = &config->network;
    int status = netlink_create_namespace(site_namespace(site).text, error);
    if (status == 0) {
        status = netlink_add_bridge(BRIDGE, site_client_address(network->subnet),
                                    network->subnet.prefix_bits, network->mtu, error);
    }
    for (size_t i = 0; i < config->node_count && status == 0; i++) {
        status = site_plug_in(site, &config->nodes[i], error);
    }
    return status;
}

int site_enter_network(const struct site *site, bool is_idle, struct error *error)
{
    if (!site_uses_lwip(site)) {
        return 0;
    }
    if (!is_idle) {
        return netlink_enter_namespace(site_namespace(site).text, error);
    }
    int status = site_remove_network(site, error);
    return status != 0 ? status : create(site, error);
}

int site_remove_network(const struct site *site, struct error *error)
{
    return site_uses_lwip(site) ? netlink_delete_namespace(site_namespace(site).text, error) : 0;
}
