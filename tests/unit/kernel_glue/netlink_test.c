#include "kernel_glue/netlink.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"

static struct error error;

static void make_namespace(const char *name)
{
    if (geteuid() != 0) {
        SKIP("network namespaces need root");
    }
    CHECK_EQ(netlink_create_namespace(name, &error), 0);
    CHECK_EQ(netlink_add_bridge("bridge", 0x0a000001, 24, 9000, &error), 0);
    CHECK_EQ(netlink_add_veth("node1", "port1", "bridge", 9000, &error), 0);
}

TEST(links_are_listed_with_their_state)
{
    make_namespace(NULL);
    struct netlink_link *links = NULL;
    size_t count = 0;
    CHECK_EQ(netlink_list_links(&links, &count, &error), 0);
    CHECK_EQ(count, 3);
    CHECK(memcmp(links[1].mac, links[2].mac, NETLINK_MAC_BYTES) != 0);
    free(links);

    struct netlink_link link;
    CHECK_EQ(netlink_find_link("node1", &link, &error), 0);
    CHECK(link.is_up && link.has_carrier);
    CHECK_EQ(link.mtu, 9000);

    struct netlink_link_settings settings = {.up = true, .mtu = 1500, .gro_max_size = 65000};
    CHECK_EQ(netlink_set_link("node1", &settings, &error), 0);
    CHECK_EQ(netlink_set_link("port1", &(struct netlink_link_settings){0}, &error), 0);
    CHECK_EQ(netlink_find_link("node1", &link, &error), 0);
    CHECK(link.is_up && !link.has_carrier);
    CHECK_EQ(link.mtu, 1500);
}

TEST(errors_name_the_link)
{
    make_namespace(NULL);
    struct netlink_link link;
    CHECK_EQ(netlink_find_link("absent", &link, &error), -ENODEV);
    CHECK_CONTAINS(error.message, "absent");
    CHECK_EQ(netlink_add_veth("node1", "port1", "bridge", 0, &error), -EEXIST);
    CHECK(netlink_add_veth("a-name-that-is-too-long", "port2", "bridge", 0, &error) < 0);
    struct netlink_link_settings settings = {.up = true, .mtu = 1000000};
    CHECK_EQ(netlink_set_link("node1", &settings, &error), -EINVAL);
    CHECK_CONTAINS(error.message, "node1 does not take an MTU of 1000000");
}

TEST(a_named_namespace_can_be_entered_until_it_is_deleted)
{
    char name[32];
    struct netlink_link link;
    snprintf(name, sizeof name, "weft-test-%d", getpid());
    make_namespace(name);
    CHECK_EQ(netlink_create_namespace(name, &error), -EEXIST);
    CHECK_EQ(netlink_create_namespace(NULL, &error), 0);
    CHECK_EQ(netlink_find_link("node1", &link, &error), -ENODEV);
    CHECK_EQ(netlink_enter_namespace(name, &error), 0);
    CHECK_EQ(netlink_find_link("node1", &link, &error), 0);
    CHECK_EQ(netlink_delete_namespace(name, &error), 0);
    CHECK_EQ(netlink_delete_namespace(name, &error), 0);
    CHECK_EQ(netlink_enter_namespace(name, &error), -ENOENT);
    CHECK_EQ(netlink_enter_namespace("../escape", &error), -EINVAL);
}
