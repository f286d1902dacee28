#include "base/wire.h"

void wire_put_blob(struct wire_writer *writer, const void *bytes, size_t size)
{
    wire_put_u32(writer, (uint32_t)size);
    wire_put_bytes(writer, bytes, size);
}

struct wire_reader wire_get_blob(struct wire_reader *reader)
{
    size_t size = wire_get_u32(reader);
    const uint8_t *bytes = wire_take(reader, size);

    if (reader->failed) {
        return (struct wire_reader){.failed = true};
    }
    return wire_reader(bytes, size);
}

void wire_put_string(struct wire_writer *writer, const char *text)
{
    wire_put_blob(writer, text, strlen(text));
}

void wire_get_string(struct wire_reader *reader, char *into, size_t capacity)
{
    struct wire_reader blob = wire_get_blob(reader);

    into[0] = '\0';
    if (blob.failed || blob.remaining >= capacity || memchr(blob.next, 0, blob.remaining) != NULL) {
        reader->failed = true;
        return;
    }
    memcpy(into, blob.next, blob.remaining);
    into[blob.remaining] = '\0';
}
