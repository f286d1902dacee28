// The port mapper and rpcbind (RFC 1833). They tell of this server's own programs, take no
// registrations, and forward no calls.
#include <stdio.h>

#include "base/clock.h"
#include "fs/nfs/gateway.h"
#include "net/address.h"

enum {
    PMAPPROC_SET = 1,
    PMAPPROC_UNSET = 2,
    PMAPPROC_GETPORT = 3,
    PMAPPROC_DUMP = 4,
    PMAPPROC_CALLIT = 5,
};

enum {
    RPCBPROC_SET = 1,
    RPCBPROC_UNSET = 2,
    RPCBPROC_GETADDR = 3,
    RPCBPROC_DUMP = 4,
    RPCBPROC_CALLIT = 5,
    RPCBPROC_GETTIME = 6,
    RPCBPROC_TADDR2UADDR = 8,
    RPCBPROC_GETVERSADDR = 9,
    RPCBPROC_GETADDRLIST = 11,
    RPCBPROC_GETSTAT = 12,
};

enum {
    PROTOCOL_TCP = 6,
    PROTOCOL_UDP = 17
};
enum {
    NC_TPI_CLTS = 1,
    NC_TPI_COTS_ORD = 3
};

#define MAPPINGS_MAX 32

struct mapping {
    uint32_t program;
    uint32_t version;
    uint32_t protocol;
    uint32_t port;
};

struct mappings {
    struct mapping items[MAPPINGS_MAX];
    size_t count;
};

static uint16_t port_of(const struct nfs_server_options *options, uint32_t program)
{
    switch (program) {
    case PMAP_PROGRAM:
        return options->portmap_port;
    case MOUNT_PROGRAM:
        return options->mount_port;
    default:
        return options->nfs_port;
    }
}

static void list_mappings(const struct onc_call *call, struct mappings *mappings)
{
    mappings->count = 0;
    for (size_t i = 0; i < call->service->program_count; i++) {
        const struct onc_program *program = call->service->programs[i];
        struct mapping mapping = {
            .program = program->number,
            .version = program->version,
            .protocol = PROTOCOL_TCP,
            .port = port_of(&nfs_gateway_of(call)->options, program->number),
        };
        if (mapping.port == 0) {
            continue;
        }
        ASSERT(mappings->count + 2 <= MAPPINGS_MAX);
        mappings->items[mappings->count++] = mapping;
        if (program->over_udp) {
            mapping.protocol = PROTOCOL_UDP;
            mappings->items[mappings->count++] = mapping;
        }
    }
}

// Returns 0 if there is none. Clients that ask for any version learn ours by calling that port.
static uint32_t find_port(const struct onc_call *call, struct mapping wanted, bool any_version)
{
    struct mappings mappings;

    list_mappings(call, &mappings);
    for (size_t i = 0; i < mappings.count; i++) {
        const struct mapping *mapping = &mappings.items[i];
        if (mapping->program == wanted.program && mapping->protocol == wanted.protocol &&
            (any_version || mapping->version == wanted.version)) {
            return mapping->port;
        }
    }
    return 0;
}

// ---- Version 2

static struct mapping get_mapping(struct wire_reader *reader)
{
    struct mapping mapping;

    mapping.program = wire_get_be32(reader);
    mapping.version = wire_get_be32(reader);
    mapping.protocol = wire_get_be32(reader);
    mapping.port = wire_get_be32(reader);
    return mapping;
}

static void dump_ports(struct onc_call *call)
{
    struct mappings mappings;

    list_mappings(call, &mappings);
    for (size_t i = 0; i < mappings.count; i++) {
        xdr_put_bool(&call->results, true);
        wire_put_be32(&call->results, mappings.items[i].program);
        wire_put_be32(&call->results, mappings.items[i].version);
        wire_put_be32(&call->results, mappings.items[i].protocol);
        wire_put_be32(&call->results, mappings.items[i].port);
    }
    xdr_put_bool(&call->results, false);
}

static enum onc_outcome serve_pmap(struct onc_call *call)
{
    switch (call->procedure) {
    case PMAPPROC_SET:
    case PMAPPROC_UNSET:
        get_mapping(&call->arguments);
        xdr_put_bool(&call->results, false);
        return ONC_SUCCESS;
    case PMAPPROC_GETPORT:
        wire_put_be32(&call->results, find_port(call, get_mapping(&call->arguments), true));
        return ONC_SUCCESS;
    case PMAPPROC_DUMP:
        dump_ports(call);
        return ONC_SUCCESS;
    default:
        // CALLIT is silent when it fails.
        return ONC_NO_REPLY;
    }
}

// ---- Versions 3 and 4

static const char *netid(uint32_t protocol)
{
    return protocol == PROTOCOL_TCP ? "tcp" : "udp";
}

// The specification has the call's own transport decide. A netid that names the other is honoured,
// since mount.nfs and rpcinfo ask over one for the other.
static struct mapping get_rpcb(struct onc_call *call)
{
    struct mapping mapping = {.protocol = call->over_udp ? PROTOCOL_UDP : PROTOCOL_TCP};
    char network[16];

    mapping.program = wire_get_be32(&call->arguments);
    mapping.version = wire_get_be32(&call->arguments);
    xdr_get_string(&call->arguments, network, sizeof network);
    xdr_get_opaque(&call->arguments, UINT32_MAX); // the address
    xdr_get_opaque(&call->arguments, UINT32_MAX); // the owner

    if (strcmp(network, "tcp") == 0) {
        mapping.protocol = PROTOCOL_TCP;
    } else if (strcmp(network, "udp") == 0) {
        mapping.protocol = PROTOCOL_UDP;
    }
    return mapping;
}

// Writes a universal address, or an empty string for port 0.
static void put_address(struct onc_call *call, uint32_t port)
{
    char text[48] = "";

    if (port != 0) {
        snprintf(text, sizeof text, "%s.%u.%u", net_ip_text(call->local.ip).text, port >> 8,
                 port & 0xff);
    }
    xdr_put_string(&call->results, text);
}

static void dump_addresses(struct onc_call *call)
{
    struct mappings mappings;

    list_mappings(call, &mappings);
    for (size_t i = 0; i < mappings.count; i++) {
        xdr_put_bool(&call->results, true);
        wire_put_be32(&call->results, mappings.items[i].program);
        wire_put_be32(&call->results, mappings.items[i].version);
        xdr_put_string(&call->results, netid(mappings.items[i].protocol));
        put_address(call, mappings.items[i].port);
        xdr_put_string(&call->results, "superuser");
    }
    xdr_put_bool(&call->results, false);
}

static void list_addresses(struct onc_call *call)
{
    static const uint32_t protocols[] = {PROTOCOL_TCP, PROTOCOL_UDP};
    struct mapping wanted = get_rpcb(call);

    for (size_t i = 0; i < ARRAY_LENGTH(protocols); i++) {
        wanted.protocol = protocols[i];
        uint32_t port = find_port(call, wanted, false);
        if (port != 0) {
            xdr_put_bool(&call->results, true);
            put_address(call, port);
            xdr_put_string(&call->results, netid(wanted.protocol));
            wire_put_be32(&call->results,
                          wanted.protocol == PROTOCOL_TCP ? NC_TPI_COTS_ORD : NC_TPI_CLTS);
            xdr_put_string(&call->results, "inet");
            xdr_put_string(&call->results, netid(wanted.protocol));
        }
    }
    xdr_put_bool(&call->results, false);
}

static enum onc_outcome serve_rpcbind(struct onc_call *call)
{
    switch (call->procedure) {
    case RPCBPROC_SET:
    case RPCBPROC_UNSET:
        get_rpcb(call);
        xdr_put_bool(&call->results, false);
        return ONC_SUCCESS;
    case RPCBPROC_GETADDR:
    case RPCBPROC_GETVERSADDR:
        put_address(call, find_port(call, get_rpcb(call), call->procedure == RPCBPROC_GETADDR));
        return ONC_SUCCESS;
    case RPCBPROC_DUMP:
        dump_addresses(call);
        return ONC_SUCCESS;
    case RPCBPROC_CALLIT:
        return ONC_NO_REPLY;
    case RPCBPROC_GETTIME:
        wire_put_be32(&call->results, clock_wall() / SECOND);
        return ONC_SUCCESS;
    case RPCBPROC_GETADDRLIST:
        list_addresses(call);
        return ONC_SUCCESS;
    default:
        return ONC_PROC_UNAVAIL;
    }
}

const struct onc_program pmap2_program = {
    .number = PMAP_PROGRAM,
    .version = 2,
    .procedure_count = PMAPPROC_CALLIT + 1,
    .over_udp = true,
    .serve = serve_pmap,
};

const struct onc_program rpcbind3_program = {
    .number = PMAP_PROGRAM,
    .version = 3,
    .procedure_count = RPCBPROC_TADDR2UADDR + 1,
    .over_udp = true,
    .serve = serve_rpcbind,
};

const struct onc_program rpcbind4_program = {
    .number = PMAP_PROGRAM,
    .version = 4,
    .procedure_count = RPCBPROC_GETSTAT + 1,
    .over_udp = true,
    .serve = serve_rpcbind,
};
