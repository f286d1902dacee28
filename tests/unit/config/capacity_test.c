#include "config/capacity.h"

#include "tests/support/test.h"

TEST(a_chunk_is_about_a_thousandth_of_the_drive_within_limits)
{
    CHECK_EQ(config_default_chunk_bytes(64 * MIB), MIB);
    CHECK_EQ(config_default_chunk_bytes(4 * GIB), 4 * MIB);
    CHECK_EQ(config_default_chunk_bytes(100 * GIB), 64 * MIB);
    CHECK_EQ(config_default_chunk_bytes(30 * TIB), 256 * MIB);
}

TEST(the_voters_can_need_more_domains_than_the_stripe)
{
    CHECK_EQ(config_domains_needed((struct config_stripe){16, 2}), 18);
    CHECK_EQ(config_domains_needed((struct config_stripe){2, 2}), 5);
    CHECK_EQ(config_domains_needed((struct config_stripe){4, 4}), 9);
}

TEST(equal_domains_are_used_whole)
{
    uint64_t domains[] = {600, 600, 600, 600, 600, 600, 600};
    struct config_capacity capacity = config_capacity((struct config_stripe){4, 2}, domains, 7);
    CHECK_EQ(capacity.raw_bytes, 4200);
    CHECK_EQ(capacity.usable_bytes, 2800);
    CHECK_EQ(capacity.stranded_bytes, 0);
}

TEST(a_domain_holds_only_one_piece_of_each_stripe)
{
    uint64_t domains[] = {100, 100, 100, 100, 100, 700, 50};
    struct config_capacity narrow = config_capacity((struct config_stripe){4, 2}, domains, 6);
    CHECK_EQ(narrow.usable_bytes, 400);
    CHECK_EQ(narrow.stranded_bytes, 600);
    // The six small domains share five pieces of each stripe: 550 / 5.
    CHECK_EQ(config_capacity((struct config_stripe){4, 2}, domains, 7).usable_bytes, 4 * 110);
}
