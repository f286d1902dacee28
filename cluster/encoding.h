// What this folder's encoders and decoders share.
#pragma once

#include "base/buffer.h"
#include "base/wire.h"

typedef void (*encoder)(const void *subject, struct wire_writer *writer);

// Runs `encode` with as much room as it turns out to need. The caller releases the result.
struct slice encoding_run(encoder encode, const void *subject);

// Fails the reader unless the byte is 0 or 1.
bool encoding_get_bool(struct wire_reader *reader);

// Reads a byte, and fails the reader if it is above `last`.
uint8_t encoding_get_choice(struct wire_reader *reader, uint8_t last);

// Reads the length of a list. Fails the reader and returns 0 if it exceeds `limit`, or if the rest
// of the input is too short for it, so a false length allocates nothing.
uint32_t encoding_get_count(struct wire_reader *reader, uint32_t limit, size_t item_bytes_min);

// Whether all was read without failure, and nothing is left over.
static inline bool encoding_is_complete(const struct wire_reader *reader)
{
    return !reader->failed && reader->remaining == 0;
}
