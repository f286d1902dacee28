// What lwIP must do as a host, seen from the kernel on the same bridge.
#include "net/lwip/network.h"

#include <linux/if_packet.h>
#include <netinet/ip_icmp.h>
#include <unistd.h>

#include "kernel_glue/netlink.h"
#include "net/sockets_stream.h"
#include "tests/support/network_lab.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

#define DISTANT_IP 0x0a630001 // outside the server's subnet

static const struct lab_plan plan = {LAB_SOCKETS, LAB_LWIP, LAB_CORES_MAX, false};
static struct lab_node server;
static struct error error;

static void greet(void *context, struct stream *stream)
{
    struct payload payload = {0};
    payload_append(&payload, slice_copy("w", 1));
    stream_write(stream, &payload);
    payload_release(&payload);
    stream_close(stream);
}

static void listen_on_core(struct network *network)
{
    CHECK_EQ(network_listen(network, lab_server_address(), greet, NULL), 0);
}

static void start_server(void *unused)
{
    lab_start_server(&plan, &server);
    lab_on_each_core(&server, listen_on_core);
}

static void set_up(void)
{
    lab_connect(&plan);
    run_fiber(start_server, NULL);
}

static void check_greeting(struct net_address from)
{
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(caller >= 0);
    struct sockaddr_in local = address_for_kernel(from);
    struct sockaddr_in remote = address_for_kernel(lab_server_address());
    CHECK_EQ(setsockopt(caller, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    CHECK_EQ(bind(caller, (struct sockaddr *)&local, sizeof local), 0);
    CHECK_EQ(connect(caller, (struct sockaddr *)&remote, sizeof remote), 0);
    char bytes[2];
    CHECK_EQ(recv(caller, bytes, sizeof bytes, MSG_WAITALL), 1);
    close(caller);
}

TEST(a_ping_is_answered)
{
    set_up();
    int pinger = socket(AF_INET, SOCK_RAW, IPPROTO_ICMP);
    CHECK(pinger >= 0);
    struct sockaddr_in remote = address_for_kernel(lab_server_address());
    struct icmphdr request = {.type = ICMP_ECHO, .checksum = htons(0xffff - (ICMP_ECHO << 8))};
    CHECK_EQ(sendto(pinger, &request, sizeof request, 0, (struct sockaddr *)&remote, sizeof remote),
             sizeof request);
    struct {
        uint8_t ip_header[20];
        struct icmphdr icmp;
    } reply;
    CHECK_EQ(recv(pinger, &reply, sizeof reply, 0), sizeof reply);
    CHECK_EQ(reply.icmp.type, ICMP_ECHOREPLY);
    CHECK_EQ(reply.icmp.checksum, 0xffff);
}

TEST(another_subnet_is_reached_through_the_gateway)
{
    set_up();
    CHECK_EQ(netlink_add_bridge("distant", DISTANT_IP, 24, 0, &error), 0);
    check_greeting((struct net_address){DISTANT_IP, 0});
}

TEST(a_client_may_reconnect_from_the_same_port)
{
    set_up();
    for (int i = 0; i < 3; i++) {
        check_greeting((struct net_address){0, 700});
        usleep(100 * 1000); // for the kernel to let go of the port
    }
}

TEST(every_core_serves_again_after_the_link_was_down)
{
    set_up();
    CHECK_EQ(netlink_set_link("server", &(struct netlink_link_settings){.up = false}, &error), 0);
    CHECK_EQ(netlink_set_link("server", &(struct netlink_link_settings){.up = true}, &error), 0);
    for (uint16_t core = 0; core < LAB_CORES_MAX; core++) {
        check_greeting((struct net_address){0, 62000 + core});
    }
}

TEST(frames_that_are_cut_short_are_ignored)
{
    static const uint8_t arp[] = {255, 255, 255, 255, 255, 255, 2, 0, 0, 0, 0, 1, 8, 6,
                                  0,   1,   8,   0,   6,   4,   0, 1, 2, 0, 0, 0, 0, 1};
    set_up();
    struct netlink_link port;
    CHECK_EQ(netlink_find_link("server-port", &port, &error), 0);
    struct sockaddr_ll to = {.sll_family = AF_PACKET, .sll_ifindex = (int)port.index};
    int sender = socket(AF_PACKET, SOCK_RAW, 0);
    CHECK(sender >= 0);
    for (size_t size = 14; size <= sizeof arp; size++) {
        CHECK_EQ(sendto(sender, arp, size, 0, (struct sockaddr *)&to, sizeof to), size);
    }
    check_greeting((struct net_address){0});
}

TEST(a_wrong_interface_or_gateway_is_explained)
{
    lab_connect(&plan);
    struct lwip_host *host;
    struct lwip_options options = {"absent", 0x0a000003, 24, 0, 0, 1};
    CHECK_EQ(lwip_host_create(&options, &host, &error), -ENODEV);
    CHECK_CONTAINS(error.message, "absent");
    options.gateway = DISTANT_IP;
    CHECK_EQ(lwip_host_create(&options, &host, &error), -EINVAL);
    CHECK_CONTAINS(error.message, "gateway 10.99.0.1 is outside the subnet of 10.0.0.3/24");
}
