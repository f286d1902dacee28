// XDR (RFC 4506) over base/wire.h. Integers are wire_get_be32() and its kin.
#pragma once

#include "base/wire.h"

#define XDR_UNIT ((size_t)4)

static inline size_t xdr_padding(size_t size)
{
    return -size % XDR_UNIT;
}

// The encoded size of variable-length opaque data, or of a string.
static inline size_t xdr_opaque_bytes(size_t size)
{
    return XDR_UNIT + size + xdr_padding(size);
}

// Reads an enum whose values are 0 to `highest`. Any other fails the reader.
static inline uint32_t xdr_get_enum(struct wire_reader *reader, uint32_t highest)
{
    uint32_t value = wire_get_be32(reader);
    if (value > highest) {
        *reader = (struct wire_reader){.failed = true};
        return 0;
    }
    return value;
}

static inline bool xdr_get_bool(struct wire_reader *reader)
{
    return xdr_get_enum(reader, 1) == 1;
}

static inline void xdr_put_bool(struct wire_writer *writer, bool value)
{
    wire_put_be32(writer, value ? 1 : 0);
}

// Returns a reader of the bytes in place. More than `limit` of them fail both readers.
static inline struct wire_reader xdr_get_opaque(struct wire_reader *reader, uint32_t limit)
{
    size_t size = xdr_get_enum(reader, limit);
    const uint8_t *bytes = wire_take(reader, size + xdr_padding(size));
    return reader->failed ? (struct wire_reader){.failed = true} : wire_reader(bytes, size);
}

static inline void xdr_put_opaque(struct wire_writer *writer, const void *bytes, size_t size)
{
    wire_put_be32(writer, (uint32_t)size);
    wire_put_bytes(writer, bytes, size);
    wire_put_zeros(writer, xdr_padding(size));
}

// Reads a string, and ends it with a NUL. A well-formed one that cannot be held leaves `into` empty
// and the reader good: -ENAMETOOLONG if it does not fit, and -EINVAL if it contains a NUL.
static inline int xdr_get_string(struct wire_reader *reader, char *into, size_t capacity)
{
    struct wire_reader text = xdr_get_opaque(reader, UINT32_MAX);
    size_t size = text.remaining;

    into[0] = '\0';
    if (size >= capacity) {
        return -ENAMETOOLONG;
    }
    if (size > 0) {
        if (memchr(text.next, '\0', size) != NULL) {
            return -EINVAL;
        }
        memcpy(into, text.next, size);
        into[size] = '\0';
    }
    return 0;
}

static inline void xdr_put_string(struct wire_writer *writer, const char *text)
{
    xdr_put_opaque(writer, text, strlen(text));
}
