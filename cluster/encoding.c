#include "cluster/encoding.h"

#define FIRST_GUESS_BYTES 1024

struct slice encoding_run(encoder encode, const void *subject)
{
    for (size_t capacity = FIRST_GUESS_BYTES;; capacity *= 4) {
        struct slice bytes = slice_allocate(capacity);
        struct wire_writer writer = wire_writer(bytes.data, capacity);
        encode(subject, &writer);
        if (!writer.failed) {
            bytes.size = writer.size;
            return bytes;
        }
        slice_release(&bytes);
    }
}

uint8_t encoding_get_choice(struct wire_reader *reader, uint8_t last)
{
    uint8_t value = wire_get_u8(reader);
    reader->failed |= value > last;
    return value <= last ? value : 0;
}

bool encoding_get_bool(struct wire_reader *reader)
{
    return encoding_get_choice(reader, 1) == 1;
}

uint32_t encoding_get_count(struct wire_reader *reader, uint32_t limit, size_t item_bytes_min)
{
    uint32_t count = wire_get_u32(reader);
    if (reader->failed || count > limit || count * item_bytes_min > reader->remaining) {
        reader->failed = true;
        return 0;
    }
    return count;
}
