#include "base/buffer.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/wire.h"
#include "tests/support/test.h"

TEST(crc32c_gives_the_standard_check_value_in_any_number_of_parts)
{
    CHECK_EQ(hash_crc32c(0, "123456789", 9), 0xe3069283);
    CHECK_EQ(hash_crc32c(hash_crc32c(0, "1234", 4), "56789", 5), 0xe3069283);
}

TEST(the_keyed_hash_gives_the_published_siphash_values)
{
    uint8_t counting[HASH_KEY_BYTES];
    for (size_t i = 0; i < sizeof counting; i++) {
        counting[i] = (uint8_t)i;
    }
    CHECK_EQ(hash_keyed(counting, counting, 0), 0x726fdb47dd0e0e31);
    CHECK_EQ(hash_keyed(counting, counting, 15), 0xa129ca6149be45e5);
}

TEST(integers_have_their_stated_byte_order)
{
    uint8_t bytes[8];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);

    wire_put_u32(&writer, 0x01020304);
    wire_put_be32(&writer, 0x01020304);
    CHECK_BYTES(bytes, "\4\3\2\1\1\2\3\4", 8);
}

TEST(a_writer_that_has_overflowed_takes_nothing_more)
{
    uint8_t bytes[4];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);

    wire_put_u64(&writer, 1);
    wire_put_u8(&writer, 1);
    CHECK(writer.failed);
    CHECK_EQ(writer.size, 0);
}

TEST(a_reader_past_its_end_gives_zeros_and_fails)
{
    struct wire_reader reader = wire_reader("\xff\xff\xff", 3);

    CHECK_EQ(wire_get_u32(&reader), 0);
    CHECK_EQ(wire_get_u8(&reader), 0);
    CHECK(reader.failed);
}

TEST(strings_that_are_too_long_or_hold_a_nul_fail)
{
    const char *inputs[] = {"\4\0\0\0abcd", "\3\0\0\0a\0b.", "\xff\xff\xff\xff...."};
    char text[4];

    for (size_t i = 0; i < ARRAY_LENGTH(inputs); i++) {
        struct wire_reader reader = wire_reader(inputs[i], 8);
        wire_get_string(&reader, text, sizeof text);
        CHECK(reader.failed);
        CHECK_STR(text, "");
    }
}

TEST(a_payload_keeps_its_bytes_in_order_over_many_slices)
{
    struct payload payload = {0};
    struct payload middle = {0};
    char text[27] = {0};

    for (size_t i = 0; i < 26; i++) {
        payload_append(&payload, slice_copy(&"abcdefghijklmnopqrstuvwxyz"[i], 1));
    }
    payload_append_range(&middle, &payload, 3, 20);
    payload_release(&payload);
    payload_copy_out(&middle, 1, text, 18);
    CHECK_STR(text, "efghijklmnopqrstuv");
    payload_release(&middle);
}

TEST(neighbouring_slices_of_one_buffer_flatten_without_a_copy)
{
    struct slice whole = slice_allocate(2 * BLOCK_BYTES);
    struct payload payload = {0};

    CHECK_EQ((uintptr_t)whole.data % BLOCK_BYTES, 0);
    payload_append(&payload, slice_share(whole, 0, 100));
    payload_append(&payload, slice_share(whole, 100, 100));
    struct slice flat = payload_flatten(&payload, 50, 100);
    CHECK(flat.data == whole.data + 50);

    payload_release(&payload);
    CHECK(!slice_is_sole_owner(whole));
    slice_release(&flat);
    CHECK(slice_is_sole_owner(whole));
    slice_release(&whole);
}

TEST(an_error_gains_context_in_front)
{
    struct error error;

    error_set_errno(&error, -ENOENT, "open %s", "a.conf");
    CHECK_EQ(error_prefix(&error, -EIO, "node %d", 3), -EIO);
    CHECK_STR(error.message, "node 3: open a.conf: No such file or directory");
}

TEST(control_characters_cannot_reach_a_terminal)
{
    char text[] = "a\n\x1b[2J\xc2\x9b\xc3\xa9";

    log_make_printable(text);
    CHECK_STR(text, "a??[2J??\xc3\xa9");
}
