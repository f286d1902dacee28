//   kernel, client ── bridge ── server                              or, when lossy,
//   kernel, client ── bridge ── relay ── far bridge ── server
#include "tests/support/network_lab.h"

#include <arpa/inet.h>
#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/random.h"
#include "base/sync.h"
#include "kernel_glue/netlink.h"
#include "kernel_glue/reactor.h"
#include "net/lwip/network.h"
#include "net/sockets.h"
#include "tests/support/test.h"

#define KERNEL_IP 0x0a000001
#define CLIENT_IP 0x0a000002
#define SERVER_IP 0x0a000003
#define FAR_BRIDGE_IP 0x0a010001
#define PREFIX_LENGTH 24
#define JUMBO_MTU 9000
#define PLAIN_MTU 1500
#define FAULT_ODDS 150 // of each of the three faults

#define REQUIRE(call)                                                                              \
    do {                                                                                           \
        struct error error;                                                                        \
        if ((call) != 0) {                                                                         \
            test_fail(__FILE__, __LINE__, "%s", error.message);                                    \
        }                                                                                          \
    } while (0)

static struct net_address server_address;
static int relay_sockets[2];
static _Atomic uint64_t lost_frames;

// ---- The lossy relay

static void relay_frame(int from, int to, struct random *random)
{
    uint8_t frame[2 * PLAIN_MTU];
    uint8_t next[2 * PLAIN_MTU];
    ssize_t size = recv(from, frame, sizeof frame, 0);
    CHECK(size >= ETH_HLEN && size <= ETH_HLEN + PLAIN_MTU);
    bool is_ip = (frame[12] << 8 | frame[13]) == ETH_P_IP;
    uint64_t fault = is_ip ? random_below(random, FAULT_ODDS) : FAULT_ODDS;
    if (fault == 0) {
        lost_frames++;
        return;
    }
    if (fault == 1) {
        lost_frames++;
        frame[size - 1] ^= 0x10;
    }
    ssize_t next_size = fault == 2 ? recv(from, next, sizeof next, MSG_DONTWAIT) : 0;
    if (next_size > 0) {
        send(to, next, next_size, 0);
    }
    send(to, frame, size, 0);
}

static void *run_relay(void *unused)
{
    struct random random = {1};
    for (;;) {
        struct pollfd ends[] = {{relay_sockets[0], POLLIN, 0}, {relay_sockets[1], POLLIN, 0}};
        poll(ends, 2, -1);
        for (int i = 0; i < 2; i++) {
            if (ends[i].revents != 0) {
                relay_frame(ends[i].fd, ends[1 - i].fd, &random);
            }
        }
    }
    return NULL;
}

static int open_relay_end(const char *name, const char *port_name, const char *bridge)
{
    REQUIRE(netlink_add_veth(name, port_name, bridge, PLAIN_MTU, &error));
    int end = socket(AF_PACKET, SOCK_RAW, 0);
    CHECK(end >= 0);
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_protocol = htons(ETH_P_ALL),
        .sll_ifindex = (int)if_nametoindex(name),
    };
    CHECK_EQ(bind(end, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(setsockopt(end, SOL_SOCKET, SO_RCVBUFFORCE, &(int){MIB}, sizeof(int)), 0);

    // Without checksum offload the port has no TSO either, so the kernel makes real frames.
    struct ethtool_value off = {.cmd = ETHTOOL_STXCSUM};
    struct ifreq request = {.ifr_data = (void *)&off};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", port_name);
    CHECK_EQ(ioctl(end, SIOCETHTOOL, &request), 0);
    return end;
}

uint64_t lab_lost_frames(void)
{
    return lost_frames;
}

// ---- Links

static uint16_t free_loopback_port(void)
{
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(probe >= 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK_EQ(bind(probe, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(getsockname(probe, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    close(probe);
    return ntohs(address.sin_port);
}

static bool is_on_loopback(const struct lab_plan *plan)
{
    return plan->client == LAB_SOCKETS && plan->server == LAB_SOCKETS && !plan->is_lossy;
}

static void make_relay(void)
{
    // Or the kernel would answer for its address on the far bridge too, and bypass the relay.
    FILE *setting = fopen("/proc/sys/net/ipv4/conf/all/arp_ignore", "w");
    CHECK(setting != NULL);
    CHECK(fputs("1", setting) >= 0);
    CHECK_EQ(fclose(setting), 0);
    REQUIRE(netlink_add_bridge("far", FAR_BRIDGE_IP, PREFIX_LENGTH, PLAIN_MTU, &error));
    relay_sockets[0] = open_relay_end("relay0", "relay0-port", "near");
    relay_sockets[1] = open_relay_end("relay1", "relay1-port", "far");
}

void lab_connect(const struct lab_plan *plan)
{
    if (is_on_loopback(plan)) {
        server_address = (struct net_address){INADDR_LOOPBACK, free_loopback_port()};
        return;
    }
    if (geteuid() != 0) {
        SKIP("lwIP needs root, for a network namespace and packet sockets");
    }
    uint32_t mtu = plan->is_lossy ? PLAIN_MTU : JUMBO_MTU;
    REQUIRE(netlink_create_namespace(NULL, &error));
    REQUIRE(netlink_add_bridge("near", KERNEL_IP, PREFIX_LENGTH, mtu, &error));
    if (plan->is_lossy) {
        CHECK_EQ(plan->server, LAB_LWIP);
        make_relay();
    }
    REQUIRE(netlink_add_veth("client", "client-port", "near", mtu, &error));
    REQUIRE(
        netlink_add_veth("server", "server-port", plan->is_lossy ? "far" : "near", mtu, &error));
    server_address = (struct net_address){plan->server == LAB_LWIP ? SERVER_IP : KERNEL_IP, 2049};
}

struct net_address lab_server_address(void)
{
    return server_address;
}

// ---- Nodes

static void create_sockets(void *argument)
{
    struct lab_node *node = argument;
    node->networks[core_index(core_current())] = sockets_network_create(node->shared);
}

static void create_lwip(void *argument)
{
    struct lab_node *node = argument;
    node->networks[core_index(core_current())] = lwip_network_create(node->shared);
}

static void start_node(struct lab_node *node, enum lab_stack stack, const char *interface)
{
    REQUIRE(reactor_start(&(struct reactor_options){0}, node->core_count, node->cores, &error));
    if (stack == LAB_LWIP) {
        struct lwip_options options = {
            .interface = interface,
            .ip = node->ip,
            .prefix_length = PREFIX_LENGTH,
            .gateway = KERNEL_IP,
            .core_count = node->core_count,
        };
        struct lwip_host *host = NULL;
        REQUIRE(lwip_host_create(&options, &host, &error));
        node->shared = host;
    } else {
        node->shared = sockets_create();
    }
    for (uint32_t i = 0; i < node->core_count; i++) {
        core_call(node->cores[i], stack == LAB_LWIP ? create_lwip : create_sockets, node);
    }
}

void lab_start_client(const struct lab_plan *plan, struct lab_node *node)
{
    if (plan->is_lossy) {
        pthread_t relay;
        CHECK_EQ(pthread_create(&relay, NULL, run_relay, NULL), 0);
    }
    uint32_t kernel_ip = is_on_loopback(plan) ? INADDR_LOOPBACK : KERNEL_IP;
    node->ip = plan->client == LAB_LWIP ? CLIENT_IP : kernel_ip;
    node->core_count = plan->core_count;
    start_node(node, plan->client, "client");
}

void lab_start_server(const struct lab_plan *plan, struct lab_node *node)
{
    node->ip = server_address.ip;
    node->core_count = plan->core_count;
    start_node(node, plan->server, "server");
}

struct errand {
    struct core *core;
    struct network *network;
    void (*function)(struct network *network);
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->function(errand->network);
}

static void send_errand(void *argument)
{
    struct errand *errand = argument;
    core_call(errand->core, run_errand, errand);
}

void lab_on_each_core(struct lab_node *node, void (*function)(struct network *network))
{
    struct errand errands[LAB_CORES_MAX];
    for (uint32_t i = 0; i < node->core_count; i++) {
        errands[i] = (struct errand){node->cores[i], node->networks[i], function};
    }
    fiber_for_each(send_errand, errands, node->core_count, sizeof *errands);
}
