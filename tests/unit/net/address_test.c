#include "net/address.h"

#include "tests/support/test.h"

TEST(an_address_survives_parsing_and_formatting)
{
    struct net_address address;
    CHECK_EQ(net_address_parse("10.1.2.255:65535", 0, &address), 0);
    CHECK_EQ(address.ip, 0x0a0102ff);
    CHECK_STR(net_address_text(address).text, "10.1.2.255:65535");
    CHECK_EQ(net_address_parse("255.255.255.255", 2049, &address), 0);
    CHECK_STR(net_address_text(address).text, "255.255.255.255:2049");
}

TEST(malformed_addresses_are_refused)
{
    static const char *const texts[] = {
        "",
        "10.0.0.1",
        "10.0.0.1:",
        "10.0.0.1:0",
        "10.0.0.1:65536",
        "10.0.0.1:+1",
        "10.0.0.1:1x",
        "10.0.0:1",
        "10.0.0.256:1",
        "10.0.0.010:1",
        "10.0.0.1.10.0.0.1.10:1",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        struct net_address address;
        CHECK_EQ(net_address_parse(texts[i], 0, &address), -EINVAL);
    }
}

TEST(prefix_masks_cover_both_extremes)
{
    CHECK_EQ(net_prefix_mask(0), 0);
    CHECK_EQ(net_prefix_mask(20), 0xfffff000);
    CHECK_EQ(net_prefix_mask(32), UINT32_MAX);
}
