// The one bounds-checked reader and writer for wire and disk bytes.
//
// Failure is sticky: past the end a reader yields zeros and a writer drops bytes, and both set
// `failed`. So decode or encode a whole record, then check once. Our own formats are little-endian;
// the "be" forms serve other people's protocols, and keys that must sort as bytes.
#pragma once

#include <endian.h>
#include <string.h>

#include "base/common.h"

struct wire_reader {
    const uint8_t *next;
    size_t remaining;
    bool failed;
};

struct wire_writer {
    uint8_t *start;
    size_t size;
    size_t capacity;
    bool failed;
};

static inline struct wire_reader wire_reader(const void *bytes, size_t size)
{
    return (struct wire_reader){.next = bytes, .remaining = size};
}

static inline struct wire_writer wire_writer(void *bytes, size_t capacity)
{
    return (struct wire_writer){.start = bytes, .capacity = capacity};
}

// Returns the next `size` bytes in place, or NULL.
static inline const uint8_t *wire_take(struct wire_reader *reader, size_t size)
{
    if (size > reader->remaining) {
        reader->failed = true;
        reader->remaining = 0;
        return NULL;
    }
    const uint8_t *bytes = reader->next;
    if (size > 0) { // an empty reader may be at NULL, to which C lets not even 0 be added
        reader->next += size;
        reader->remaining -= size;
    }
    return bytes;
}

// Returns room for `size` bytes that the caller fills, or NULL.
static inline uint8_t *wire_reserve(struct wire_writer *writer, size_t size)
{
    if (writer->failed || size > writer->capacity - writer->size) {
        writer->failed = true;
        return NULL;
    }
    uint8_t *bytes = writer->start + writer->size;
    writer->size += size;
    return bytes;
}

static inline void wire_get_bytes(struct wire_reader *reader, void *into, size_t size)
{
    const uint8_t *bytes = wire_take(reader, size);
    if (bytes != NULL) {
        memcpy(into, bytes, size);
    } else {
        memset(into, 0, size);
    }
}

static inline void wire_put_bytes(struct wire_writer *writer, const void *bytes, size_t size)
{
    uint8_t *room = wire_reserve(writer, size);
    if (room != NULL && size > 0) {
        memcpy(room, bytes, size);
    }
}

static inline void wire_put_zeros(struct wire_writer *writer, size_t size)
{
    uint8_t *room = wire_reserve(writer, size);
    if (room != NULL) {
        memset(room, 0, size);
    }
}

// Defines wire_get_NAME(reader) and wire_put_NAME(writer, value).
#define WIRE_INTEGER(name, type, swap)                                                             \
    static inline type wire_get_##name(struct wire_reader *reader)                                 \
    {                                                                                              \
        type value;                                                                                \
        wire_get_bytes(reader, &value, sizeof value);                                              \
        return swap(value);                                                                        \
    }                                                                                              \
    static inline void wire_put_##name(struct wire_writer *writer, type value)                     \
    {                                                                                              \
        type ordered = swap(value);                                                                \
        wire_put_bytes(writer, &ordered, sizeof ordered);                                          \
    }

WIRE_INTEGER(u8, uint8_t, (uint8_t))
WIRE_INTEGER(u16, uint16_t, htole16)
WIRE_INTEGER(u32, uint32_t, htole32)
WIRE_INTEGER(u64, uint64_t, htole64)
WIRE_INTEGER(be16, uint16_t, htobe16)
WIRE_INTEGER(be32, uint32_t, htobe32)
WIRE_INTEGER(be64, uint64_t, htobe64)

// A blob is a 32-bit length and that many bytes. A failed read gives an empty, failed reader.
void wire_put_blob(struct wire_writer *writer, const void *bytes, size_t size);
struct wire_reader wire_get_blob(struct wire_reader *reader);

// A string is a blob with no NUL in it. One that does not fit `capacity`, with its NUL, fails.
void wire_put_string(struct wire_writer *writer, const char *text);
void wire_get_string(struct wire_reader *reader, char *into, size_t capacity);
