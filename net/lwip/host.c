#include "net/lwip/host.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "kernel_glue/reactor.h"
#include "net/address.h"

#define SOCKET_BUFFER_BYTES (8 * MIB)
#define GRO_BYTES_MAX 65000 // lwIP's lengths have 16 bits

// Offsets in the IPv4 header, and in the TCP or UDP header after it.
#define IP_PROTOCOL_AT (SKF_NET_OFF + 9)
#define IP_SOURCE_AT (SKF_NET_OFF + 12)
#define SOURCE_PORT_AT (SKF_NET_OFF + 0)
#define DESTINATION_PORT_AT (SKF_NET_OFF + 2)

// The kernel takes the result modulo the number of cores.
static const struct sock_filter choose_core[] = {
    // Whatever has no ports goes to core 0.
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, IP_PROTOCOL_AT),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_UDP, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, 0),
    // A flow that we opened goes to the core that owns our port.
    BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, SKF_NET_OFF),
    BPF_STMT(BPF_LD | BPF_H | BPF_IND, DESTINATION_PORT_AT),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, LWIP_FIRST_LOCAL_PORT, 7, 0),
    // One from another node goes to the core of the same index, which spreads them exactly.
    BPF_STMT(BPF_LD | BPF_H | BPF_IND, SOURCE_PORT_AT),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, LWIP_FIRST_LOCAL_PORT, 5, 0),
    // Others are hashed, since Linux prefers even ports and NFS clients all pick the same few.
    BPF_STMT(BPF_MISC | BPF_TAX, 0),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, IP_SOURCE_AT),
    BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
    BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 0x9e3779b1),
    BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 16),
    BPF_STMT(BPF_RET | BPF_A, 0),
};

static int set_number(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value);
}

static int set_program(int socket, int level, int name, const struct sock_filter *code,
                       size_t length)
{
    struct sock_fprog program = {.len = (uint16_t)length, .filter = (struct sock_filter *)code};
    return setsockopt(socket, level, name, &program, sizeof program);
}

static int open_socket(const struct netlink_link *link, uint16_t protocol, int *opened)
{
    // A socket also sees the frames of VLANs on its link, and of other hosts.
    const struct sock_filter keep_ours[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, link->index, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OTHERHOST, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_protocol = htons(protocol),
        .sll_ifindex = (int)link->index,
    };
    int packets = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    *opened = packets;
    if (packets < 0 || set_number(packets, SOL_PACKET, PACKET_VNET_HDR, 1) != 0 ||
        set_number(packets, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES) != 0 ||
        set_number(packets, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_BYTES) != 0 ||
        set_program(packets, SOL_SOCKET, SO_ATTACH_FILTER, keep_ours, ARRAY_LENGTH(keep_ours)) !=
            0 ||
        bind(packets, (struct sockaddr *)&address, sizeof address) != 0) {
        return -errno;
    }
    return 0;
}

// The first socket makes the group, and learns the id with which the others join.
static int join_group(int socket, bool is_first, uint32_t *group)
{
    uint32_t mode = PACKET_FANOUT_CBPF | PACKET_FANOUT_FLAG_DEFRAG;
    uint32_t request = is_first ? (mode | PACKET_FANOUT_FLAG_UNIQUEID) << 16 : mode << 16 | *group;
    if (set_number(socket, SOL_PACKET, PACKET_FANOUT, (int)request) != 0 ||
        getsockopt(socket, SOL_PACKET, PACKET_FANOUT, group, &(socklen_t){sizeof *group}) != 0 ||
        (is_first && set_program(socket, SOL_PACKET, PACKET_FANOUT_DATA, choose_core,
                                 ARRAY_LENGTH(choose_core)) != 0)) {
        return -errno;
    }
    *group &= UINT16_MAX;
    return 0;
}

// A socket's place in the group is its order of joining, and after the link has been down, its
// order of creation.
static int open_sockets(struct lwip_host *host)
{
    uint32_t group = 0;
    int status = 0;
    uint32_t count = 0;
    for (; count < host->options.core_count && status == 0; count++) {
        struct lwip_core_sockets *sockets = &host->sockets[count];
        sockets->arp = -1;
        status = open_socket(&host->link, ETH_P_IP, &sockets->ip);
        if (status == 0) {
            status = join_group(sockets->ip, count == 0, &group);
        }
        if (status == 0) {
            status = open_socket(&host->link, ETH_P_ARP, &sockets->arp);
        }
    }
    for (uint32_t i = 0; status < 0 && i < count; i++) {
        close(host->sockets[i].ip);
        close(host->sockets[i].arp);
    }
    return status;
}

int lwip_host_create(const struct lwip_options *options, struct lwip_host **created,
                     struct error *error)
{
    ASSERT(options->core_count > 0 && options->core_count <= REACTOR_CORES_MAX);
    if (options->gateway != 0 &&
        ((options->gateway ^ options->ip) & net_prefix_mask(options->prefix_length)) != 0) {
        return error_set(error, -EINVAL, "the gateway %s is outside the subnet of %s/%u",
                         net_ip_text(options->gateway).text, net_ip_text(options->ip).text,
                         options->prefix_length);
    }
    struct netlink_link_settings settings = {
        .up = true,
        .mtu = options->mtu,
        .gro_max_size = GRO_BYTES_MAX,
    };
    struct netlink_link link;
    int status = netlink_set_link(options->interface, &settings, error);
    if (status == 0) {
        status = netlink_find_link(options->interface, &link, error);
    }
    if (status != 0) {
        return status;
    }

    struct lwip_host *host =
        memory_zeroed(1, sizeof *host + options->core_count * sizeof *host->sockets);
    host->options = *options;
    host->options.interface = NULL;
    host->link = link;
    status = open_sockets(host);
    if (status < 0) {
        free(host);
        return error_set_errno(error, status, "cannot open packet sockets on %s", link.name);
    }
    *created = host;
    return 0;
}

static uint32_t first_port(const struct lwip_host *host)
{
    return (uint32_t)round_up(LWIP_FIRST_LOCAL_PORT, host->options.core_count);
}

uint32_t lwip_host_port_count(const struct lwip_host *host)
{
    return (UINT16_MAX + 1 - first_port(host)) / host->options.core_count;
}

uint16_t lwip_host_port(const struct lwip_host *host, uint32_t number)
{
    uint32_t row = number % lwip_host_port_count(host);
    return (uint16_t)(first_port(host) + row * host->options.core_count +
                      core_index(core_current()));
}
