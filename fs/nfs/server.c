#include "fs/nfs/server.h"

#include "base/memory.h"
#include "fs/nfs/gateway.h"
#include "fs/nfs/onc/tcp.h"
#include "fs/nfs/onc/udp.h"
#include "net/address.h"

static const struct onc_program *const programs[] = {
    &nfs3_program, &mount3_program, &rpcbind4_program, &rpcbind3_program, &pmap2_program,
};

static bool knows(void *context, uint32_t ip)
{
    const struct nfs_gateway *gateway = context;
    return nfs_exports_list(&gateway->exports, ip);
}

static bool is_new_port(const uint16_t *ports, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (ports[i] == ports[index]) {
            return false;
        }
    }
    return ports[index] != 0;
}

static int open_ports(struct nfs_gateway *gateway, struct onc_limits limits, struct error *error)
{
    const struct nfs_server_options *options = &gateway->options;
    // Those with UDP come first, so that a shared port gets it.
    const uint16_t ports[] = {options->portmap_port, options->mount_port, options->nfs_port};
    const size_t udp_port_count = 2;
    struct onc_tcp *tcp = onc_tcp_create(&gateway->service, limits);

    for (size_t i = 0; i < ARRAY_LENGTH(ports); i++) {
        if (!is_new_port(ports, i)) {
            continue;
        }
        struct net_address address = {.ip = options->ip, .port = ports[i]};
        const char *transport = "TCP";
        int result = network_listen(options->network, address, onc_tcp_serve, tcp);
        if (result == 0 && i < udp_port_count) {
            transport = "UDP";
            result = onc_udp_serve(options->network, address, &gateway->service);
        }
        if (result < 0) {
            return error_set_errno(error, result, "cannot serve NFS on %s port %s", transport,
                                   net_address_text(address).text);
        }
    }
    return 0;
}

int nfs_server_start(const struct nfs_server_options *options, struct error *error)
{
    // Ports stay open for the life of the node, also after a failure, and so does this.
    struct nfs_gateway *gateway = MEMORY_NEW(struct nfs_gateway);
    struct onc_limits limits = onc_limits(options->memory_bytes);

    gateway->options = *options;
    gateway->fetches.available = max_u64(limits.calls / 2, FS_LIST_MAX);
    gateway->service = (struct onc_service){
        .programs = programs,
        .program_count = ARRAY_LENGTH(programs),
        .context = gateway,
        .knows = knows,
    };
    nfs_exports_init(&gateway->exports, options->exports, options->export_count);
    return open_ports(gateway, limits, error);
}
