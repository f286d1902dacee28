#include "tests/sim/model/content.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "fs/shard/types.h"

struct range {
    uint64_t start;
    uint64_t end;
    uint32_t pattern;
};

struct content {
    size_t references;
    uint64_t hash;
    size_t count;
    struct range ranges[]; // in order, and apart
};

const uint8_t *content_pattern(uint32_t pattern)
{
    static uint64_t words[(CONTENT_PATTERNS + FS_IO_MAX) / sizeof(uint64_t)];
    if (words[0] == 0) {
        for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
            words[i] = hash_mix(i + 1);
        }
    }
    return (const uint8_t *)words + pattern;
}

struct content *content_share(struct content *content)
{
    if (content != NULL) {
        content->references++;
    }
    return content;
}

void content_release(struct content *content)
{
    if (content != NULL && --content->references == 0) {
        free(content);
    }
}

static size_t count_of(const struct content *content)
{
    return content != NULL ? content->count : 0;
}

// Appends the part of `range` that lies between `start` and `end`.
static void append_part(struct content *content, struct range range, uint64_t start, uint64_t end)
{
    start = max_u64(start, range.start);
    end = min_u64(end, range.end);
    if (start < end) {
        uint32_t pattern = range.pattern + (uint32_t)(start - range.start);
        content->ranges[content->count++] = (struct range){start, end, pattern};
        content->hash = hash_mix(hash_mix(hash_mix(content->hash + start) + end) + pattern);
    }
}

static struct content *replace(struct content *old, struct range range, bool with_hole)
{
    size_t count = count_of(old);
    struct content *new = memory_allocate(sizeof *new + (count + 2) * sizeof range);
    *new = (struct content){.references = 1};
    for (size_t i = 0; i < count; i++) {
        append_part(new, old->ranges[i], 0, range.start);
    }
    if (!with_hole) {
        append_part(new, range, 0, UINT64_MAX);
    }
    for (size_t i = 0; i < count; i++) {
        append_part(new, old->ranges[i], range.end, UINT64_MAX);
    }
    content_release(old);
    return new;
}

struct content *content_write(struct content *content, uint64_t offset, size_t size,
                              uint32_t pattern)
{
    return replace(content, (struct range){offset, offset + size, pattern}, false);
}

struct content *content_truncate(struct content *content, uint64_t size)
{
    return replace(content, (struct range){size, UINT64_MAX, 0}, true);
}

uint64_t content_hash(const struct content *content)
{
    return content != NULL ? content->hash : 0;
}

// musl's memcmp() goes byte by byte. A NULL `expected` is zeros.
static size_t common_prefix(const uint8_t *bytes, const uint8_t *expected, size_t size)
{
    size_t done = 0;
    for (; done + sizeof(uint64_t) <= size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        uint64_t expected_word = 0;
        memcpy(&word, bytes + done, sizeof word);
        if (expected != NULL) {
            memcpy(&expected_word, expected + done, sizeof word);
        }
        if (word != expected_word) {
            break;
        }
    }
    while (done < size && bytes[done] == (expected != NULL ? expected[done] : 0)) {
        done++;
    }
    return done;
}

size_t content_compare(const struct content *content, uint64_t offset, const uint8_t *bytes,
                       size_t size)
{
    size_t next = 0;
    size_t done = 0;
    while (done < size) {
        uint64_t position = offset + done;
        while (next < count_of(content) && content->ranges[next].end <= position) {
            next++;
        }
        const uint8_t *expected = NULL;
        size_t part = size - done;
        if (next < count_of(content)) {
            const struct range *range = &content->ranges[next];
            if (range->start <= position) {
                expected = content_pattern(range->pattern) + (position - range->start);
            }
            part = min_u64(part, (expected != NULL ? range->end : range->start) - position);
        }
        size_t equal = common_prefix(bytes + done, expected, part);
        done += equal;
        if (equal < part) {
            break;
        }
    }
    return done;
}

uint64_t content_next_data(const struct content *content, uint64_t offset)
{
    for (size_t i = 0; i < count_of(content); i++) {
        if (content->ranges[i].end > offset) {
            return max_u64(offset, content->ranges[i].start);
        }
    }
    return UINT64_MAX;
}

uint64_t content_written_bytes(const struct content *content, uint64_t unit)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count_of(content); i++) {
        bytes += round_up(content->ranges[i].end, unit) - content->ranges[i].start / unit * unit;
    }
    return bytes;
}
