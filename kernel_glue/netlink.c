#include "kernel_glue/netlink.h"

#include <arpa/inet.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/wire.h"

#define REQUEST_BYTES 512
#define REPLY_BYTES (32 * KIB) // the most that the kernel puts in one part of a dump

struct request {
    uint8_t bytes[REQUEST_BYTES];
    struct wire_writer writer;
};

struct link_list {
    struct netlink_link *links;
    size_t count;
};

// ---- Messages

static void begin_request(struct request *request, uint16_t type, uint16_t flags, const void *body,
                          size_t body_size)
{
    struct nlmsghdr header = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    request->writer = wire_writer(request->bytes, sizeof request->bytes);
    wire_put_bytes(&request->writer, &header, sizeof header);
    wire_put_bytes(&request->writer, body, body_size);
}

// Returns the position to give to end_attribute(). Attributes nest.
static size_t begin_attribute(struct request *request, uint16_t type)
{
    size_t start = request->writer.size;
    wire_put_bytes(&request->writer, &(struct rtattr){.rta_type = type}, sizeof(struct rtattr));
    return start;
}

static void end_attribute(struct request *request, size_t start)
{
    ASSERT(!request->writer.failed);
    uint16_t length = (uint16_t)(request->writer.size - start);
    memcpy(request->bytes + start + offsetof(struct rtattr, rta_len), &length, sizeof length);
    wire_put_zeros(&request->writer, RTA_ALIGN(length) - length);
}

static void put_attribute(struct request *request, uint16_t type, const void *bytes, size_t size)
{
    size_t start = begin_attribute(request, type);
    wire_put_bytes(&request->writer, bytes, size);
    end_attribute(request, start);
}

// Leaves out a 0.
static void put_number(struct request *request, uint16_t type, uint32_t value)
{
    if (value != 0) {
        put_attribute(request, type, &value, sizeof value);
    }
}

// A name that is too long is cut to one that is still too long, for the kernel to refuse.
static void put_name(struct request *request, uint16_t type, const char *name)
{
    put_attribute(request, type, name, strnlen(name, NETLINK_NAME_BYTES));
}

// Takes the body of a message or an attribute, and the padding after it.
static struct wire_reader take_body(struct wire_reader *reader, size_t length, size_t header_size)
{
    size_t size = length - header_size; // too large, and so fails, if the length is too small
    const uint8_t *body = wire_take(reader, size);
    wire_take(reader, min_u64(NLMSG_ALIGN(length) - length, reader->remaining));
    return wire_reader(body, body != NULL ? size : 0);
}

static void add_link(struct link_list *list, struct wire_reader *message)
{
    struct ifinfomsg info;
    wire_get_bytes(message, &info, sizeof info);
    if (info.ifi_type != ARPHRD_ETHER) {
        return;
    }
    struct netlink_link link = {
        .index = (uint32_t)info.ifi_index,
        .is_up = info.ifi_flags & IFF_UP,
        .has_carrier = info.ifi_flags & IFF_LOWER_UP,
    };
    while (message->remaining > 0) {
        struct rtattr attribute;
        wire_get_bytes(message, &attribute, sizeof attribute);
        struct wire_reader value = take_body(message, attribute.rta_len, sizeof attribute);
        if (attribute.rta_type == IFLA_IFNAME) {
            wire_get_bytes(&value, link.name, min_u64(value.remaining, sizeof link.name - 1));
        } else if (attribute.rta_type == IFLA_ADDRESS) {
            wire_get_bytes(&value, link.mac, sizeof link.mac);
        } else if (attribute.rta_type == IFLA_MTU) {
            wire_get_bytes(&value, &link.mtu, sizeof link.mtu);
        }
    }
    list->links = memory_grow(list->links, list->count, sizeof link);
    list->links[list->count++] = link;
}

static int read_replies(int socket, struct link_list *list)
{
    for (;;) {
        uint8_t bytes[REPLY_BYTES];
        ssize_t size = recv(socket, bytes, sizeof bytes, 0);
        if (size < 0) {
            return -errno;
        }
        struct wire_reader reader = wire_reader(bytes, (size_t)size);
        while (reader.remaining > 0) {
            struct nlmsghdr header;
            wire_get_bytes(&reader, &header, sizeof header);
            struct wire_reader body = take_body(&reader, header.nlmsg_len, sizeof header);
            if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) {
                int status;
                wire_get_bytes(&body, &status, sizeof status);
                return status;
            }
            if (header.nlmsg_type == RTM_NEWLINK && list != NULL) {
                add_link(list, &body);
            }
        }
    }
}

// The request asks for an acknowledgement, or for a dump of links into `list`.
static int send_request(struct request *request, struct link_list *list)
{
    uint32_t length = (uint32_t)request->writer.size;
    memcpy(request->bytes + offsetof(struct nlmsghdr, nlmsg_len), &length, sizeof length);
    int route = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (route < 0) {
        return -errno;
    }
    int status = send(route, request->bytes, length, 0) < 0 ? -errno : read_replies(route, list);
    close(route);
    return status;
}

// ---- Links

int netlink_list_links(struct netlink_link **links, size_t *count, struct error *error)
{
    struct request request;
    struct link_list list = {0};
    begin_request(&request, RTM_GETLINK, NLM_F_DUMP, &(struct ifinfomsg){0},
                  sizeof(struct ifinfomsg));
    int status = send_request(&request, &list);
    if (status < 0) {
        free(list.links);
        return error_set_errno(error, status, "cannot list the network interfaces");
    }
    *links = list.links;
    *count = list.count;
    return 0;
}

int netlink_find_link(const char *name, struct netlink_link *link, struct error *error)
{
    struct netlink_link *links = NULL;
    size_t count = 0;
    int status = netlink_list_links(&links, &count, error);
    if (status < 0) {
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        if (strcmp(links[i].name, name) == 0) {
            *link = links[i];
            free(links);
            return 0;
        }
    }
    free(links);
    return error_set(error, -ENODEV, "there is no Ethernet interface named %s", name);
}

static void begin_link_request(struct request *request, uint16_t flags, const char *name, bool up,
                               uint32_t mtu)
{
    struct ifinfomsg info = {.ifi_flags = up ? IFF_UP : 0, .ifi_change = IFF_UP};
    begin_request(request, RTM_NEWLINK, NLM_F_ACK | flags, &info, sizeof info);
    put_name(request, IFLA_IFNAME, name);
    put_number(request, IFLA_MTU, mtu);
}

int netlink_set_link(const char *name, const struct netlink_link_settings *settings,
                     struct error *error)
{
    struct request request;
    begin_link_request(&request, 0, name, settings->up, settings->mtu);
    put_number(&request, IFLA_GRO_MAX_SIZE, settings->gro_max_size);
    int status = send_request(&request, NULL);
    if (status == -EINVAL && settings->mtu != 0) {
        return error_set(error, status, "interface %s does not take an MTU of %u", name,
                         settings->mtu);
    }
    return status < 0 ? error_set_errno(error, status, "cannot set up interface %s", name) : 0;
}

int netlink_add_bridge(const char *name, uint32_t ip, uint8_t prefix_length, uint32_t mtu,
                       struct error *error)
{
    // Without an address of its own, a bridge borrows one that changes as ports come and go.
    uint8_t mac[NETLINK_MAC_BYTES] = {0x02, 0, ip >> 24, ip >> 16, ip >> 8, ip};
    struct request request;
    begin_link_request(&request, NLM_F_CREATE | NLM_F_EXCL, name, true, mtu);
    put_attribute(&request, IFLA_ADDRESS, mac, sizeof mac);
    size_t link_info = begin_attribute(&request, IFLA_LINKINFO);
    put_name(&request, IFLA_INFO_KIND, "bridge");
    end_attribute(&request, link_info);
    int status = send_request(&request, NULL);
    if (status < 0) {
        return error_set_errno(error, status, "cannot make the bridge %s", name);
    }

    struct netlink_link bridge = {0};
    status = netlink_find_link(name, &bridge, error);
    if (status < 0) {
        return status;
    }
    struct ifaddrmsg address = {
        .ifa_family = AF_INET,
        .ifa_prefixlen = prefix_length,
        .ifa_index = bridge.index,
    };
    begin_request(&request, RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE, &address, sizeof address);
    put_number(&request, IFA_LOCAL, htonl(ip));
    status = send_request(&request, NULL);
    return status < 0 ? error_set_errno(error, status, "cannot give %s its address", name) : 0;
}

int netlink_add_veth(const char *name, const char *port_name, const char *bridge, uint32_t mtu,
                     struct error *error)
{
    struct netlink_link master = {0};
    int status = netlink_find_link(bridge, &master, error);
    if (status < 0) {
        return status;
    }
    struct request request;
    begin_link_request(&request, NLM_F_CREATE | NLM_F_EXCL, port_name, true, mtu);
    put_number(&request, IFLA_MASTER, master.index);
    size_t link_info = begin_attribute(&request, IFLA_LINKINFO);
    put_name(&request, IFLA_INFO_KIND, "veth");
    size_t data = begin_attribute(&request, IFLA_INFO_DATA);
    size_t peer = begin_attribute(&request, VETH_INFO_PEER);
    wire_put_zeros(&request.writer, sizeof(struct ifinfomsg));
    put_name(&request, IFLA_IFNAME, name);
    put_number(&request, IFLA_MTU, mtu);
    end_attribute(&request, peer);
    end_attribute(&request, data);
    end_attribute(&request, link_info);
    status = send_request(&request, NULL);
    if (status < 0) {
        return error_set_errno(error, status, "cannot make the veth pair %s and %s", name,
                               port_name);
    }
    return netlink_set_link(name, &(struct netlink_link_settings){.up = true}, error);
}
