#include "config/values.h"

#include "tests/support/test.h"

static struct error error;

static uint64_t size_of(const char *text)
{
    uint64_t bytes = 0;
    CHECK_EQ(config_parse_size(text, &bytes, &error), 0);
    return bytes;
}

TEST(sizes_are_binary_however_they_are_spelled)
{
    const char *spellings[] = {"64M",    "64m",      "64MB",     "64 mb",   "64Mi",
                               "64 MiB", "65536KiB", "67108864", "0.0625 G"};
    for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++) {
        CHECK_EQ(size_of(spellings[i]), 64 * MIB);
    }
    CHECK_EQ(size_of("1.5T"), 3 * TIB / 2);
}

TEST(a_drives_label_counts_in_powers_of_ten)
{
    uint64_t bytes = 0;
    CHECK_EQ(config_parse_label_size("30.72 TB", &bytes, &error), 0);
    CHECK_EQ(bytes, 30720000000000);
    CHECK_EQ(config_parse_label_size("2 TiB", &bytes, &error), 0);
    CHECK_EQ(bytes, 2 * TIB);
}

TEST(what_is_no_size_is_refused)
{
    const char *texts[] = {"",   "M",     "-1G",    "1,5G",    "1.G",  "1e9",
                           "1X", "1 GBs", "16384P", "1G 512M", "0x10", "99999999999999999999"};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        uint64_t bytes = 0;
        CHECK_EQ(config_parse_size(texts[i], &bytes, &error), -EINVAL);
    }
}

TEST(a_time_needs_its_unit)
{
    uint32_t milliseconds = 0;
    CHECK_EQ(config_parse_duration("1.5 S", &milliseconds, &error), 0);
    CHECK_EQ(milliseconds, 1500);
    CHECK_EQ(config_parse_duration("250ms", &milliseconds, &error), 0);
    CHECK_EQ(milliseconds, 250);
    CHECK_EQ(config_parse_duration("7 Days", &milliseconds, &error), 0);
    CHECK_EQ(milliseconds, 7 * 24 * 3600 * 1000);
    CHECK_EQ(config_parse_duration("1.5h", &milliseconds, &error), 0);
    CHECK_STR(config_duration_text(milliseconds).text, "1.5 h");
    CHECK_EQ(config_parse_duration("1000", &milliseconds, &error), -EINVAL);
    CHECK_EQ(config_parse_duration("99999999 min", &milliseconds, &error), -EINVAL);
}

TEST(the_usual_spellings_of_a_mac_mean_the_same)
{
    const char *spellings[] = {"3c:ec:ef:01:0a:b3", "3C-EC-EF-01-0A-B3", "3cec.ef01.0ab3",
                               "3CECEF010AB3",      "3cecef-010ab3",     "3c:ec:ef:1:a:b3",
                               "3c ec ef 01 0a b3"};
    for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++) {
        struct config_mac mac;
        CHECK_EQ(config_parse_mac(spellings[i], &mac, &error), 0);
        CHECK_STR(config_mac_text(&mac).text, "3c:ec:ef:01:0a:b3");
    }
}

TEST(what_is_no_cards_mac_is_refused)
{
    const char *texts[] = {"",
                           "3c:ec:ef:01:0a",
                           "3c:ec:ef:01:0a:",
                           "3c:ec:ef:01:0a:b3:00",
                           "3c:ec:ef:01:0a:g3",
                           "3CECEF010AB",
                           "3.01E+11",
                           "00:00:00:00:00:00",
                           "01:00:5e:00:00:01"};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        struct config_mac mac;
        CHECK_EQ(config_parse_mac(texts[i], &mac, &error), -EINVAL);
    }
}

TEST(subnets_take_a_prefix_or_a_mask)
{
    struct config_subnet subnet;
    CHECK_EQ(config_parse_subnet("10.4.0.0/255.255.252.0", &subnet, &error), 0);
    CHECK_STR(config_subnet_text(subnet).text, "10.4.0.0/22");
    CHECK_EQ(config_parse_subnet("10.4.0.9", &subnet, &error), 0);
    CHECK_STR(config_subnet_text(subnet).text, "10.4.0.9/32");
    CHECK_EQ(config_parse_subnet("0.0.0.0/0", &subnet, &error), 0);
    CHECK(config_subnet_contains(subnet, UINT32_MAX));

    CHECK_EQ(config_parse_subnet("10.0.0.0/255.0.255.0", &subnet, &error), -EINVAL);
    CHECK_EQ(config_parse_subnet("10.0.0.0/33", &subnet, &error), -EINVAL);
    CHECK_EQ(config_parse_subnet("10.0.0.0/", &subnet, &error), -EINVAL);
    CHECK_EQ(config_parse_subnet("10.0.0.010", &subnet, &error), -EINVAL);
    CHECK_EQ(config_parse_subnet("10.4.0.9/24", &subnet, &error), -EINVAL);
    CHECK_CONTAINS(error.message, "the network is 10.4.0.0/24");
}
