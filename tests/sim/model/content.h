// What a file holds, as the writes that made it.
//
// Every write takes its bytes from one long random string, starting at a place of its own: its
// pattern. So a content is a short list of ranges, whatever the size of the file.
#pragma once

#include "base/common.h"

#define CONTENT_PATTERNS ((uint32_t)MIB)

// FS_IO_MAX bytes can be read from here.
const uint8_t *content_pattern(uint32_t pattern);

// A content never changes, and is counted. NULL is all hole.
struct content;

struct content *content_share(struct content *content);
void content_release(struct content *content);

// These two take over the caller's reference, and return another.
struct content *content_write(struct content *content, uint64_t offset, size_t size,
                              uint32_t pattern);
struct content *content_truncate(struct content *content, uint64_t size);

// Equal lists of ranges have equal hashes.
uint64_t content_hash(const struct content *content);

// Returns the number of leading `bytes` that equal the content at `offset`.
size_t content_compare(const struct content *content, uint64_t offset, const uint8_t *bytes,
                       size_t size);

// The first written byte at or after `offset`, or UINT64_MAX.
uint64_t content_next_data(const struct content *content, uint64_t offset);

// The bytes that were written, with each range widened to multiples of `unit`.
uint64_t content_written_bytes(const struct content *content, uint64_t unit);
