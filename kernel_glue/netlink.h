// Network interfaces and namespaces. These calls block the thread, so they belong to start-up.
//
// All act in the calling thread's network namespace. Threads and processes inherit it.
#pragma once

#include "base/error.h"

#define NETLINK_NAME_BYTES 16 // with the NUL
#define NETLINK_MAC_BYTES 6

struct netlink_link {
    uint32_t index;
    char name[NETLINK_NAME_BYTES];
    uint8_t mac[NETLINK_MAC_BYTES];
    uint32_t mtu;
    bool is_up;
    bool has_carrier; // only a link that is up has one
};

// Lists the Ethernet links. The caller frees `*links`.
int netlink_list_links(struct netlink_link **links, size_t *count, struct error *error);

// Gives -ENODEV if there is no Ethernet link of that name.
int netlink_find_link(const char *name, struct netlink_link *link, struct error *error);

// A number that is 0 leaves its setting alone.
struct netlink_link_settings {
    bool up; // false takes the link down
    uint32_t mtu;
    uint32_t gro_max_size;
};

int netlink_set_link(const char *name, const struct netlink_link_settings *settings,
                     struct error *error);

// Makes a bridge that is up, with a kernel address (in host byte order) for clients to use.
int netlink_add_bridge(const char *name, uint32_t ip, uint8_t prefix_length, uint32_t mtu,
                       struct error *error);

// Makes a veth pair that is up: `name`, which has no address and is for lwIP to take, and
// `port_name`, which is a port of `bridge`.
int netlink_add_veth(const char *name, const char *port_name, const char *bridge, uint32_t mtu,
                     struct error *error);

// Moves the calling thread to a new namespace with loopback up and IPv6 off. With a `name`, it
// lasts until it is deleted, and `ip netns exec NAME` enters it; -EEXIST if the name is taken. With
// NULL it ends with its last user.
int netlink_create_namespace(const char *name, struct error *error);

// Moves the calling thread to a named namespace. Gives -ENOENT if there is none.
int netlink_enter_namespace(const char *name, struct error *error);

// Removes the name, if it exists. The namespace and its links end with their last user.
int netlink_delete_namespace(const char *name, struct error *error);
