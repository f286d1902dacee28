// A key with its value, or with a tombstone that hides older values. Keys sort as bytes.
#pragma once

#include "base/wire.h"

#define RECORD_KEY_MAX 288
#define RECORD_VALUE_MAX (36 * KIB)
#define RECORD_HEADER_BYTES 4
#define RECORD_TOMBSTONE UINT16_MAX // in place of the value's size

// Bytes that belong to someone else.
struct bytes {
    const uint8_t *data;
    size_t size;
};

struct record {
    struct bytes key;
    struct bytes value;
    bool deleted;
};

// A key with storage of its own.
struct key {
    size_t size;
    uint8_t data[RECORD_KEY_MAX + 1];
};

static inline struct bytes key_bytes(const struct key *key)
{
    return (struct bytes){key->data, key->size};
}

static inline void key_copy(struct key *key, struct bytes from)
{
    ASSERT(from.size <= RECORD_KEY_MAX);
    key->size = from.size;
    memcpy(key->data, from.data, from.size);
}

// Sets `key` to the lowest key above `from`.
static inline void key_after(struct key *key, struct bytes from)
{
    key_copy(key, from);
    key->data[key->size++] = 0;
}

// Orders keys as memcmp() would, but a word at a time: musl's goes by bytes.
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t common = min_u64(a.size, b.size);
    size_t i = 0;

    for (; i + sizeof(uint64_t) <= common; i += sizeof(uint64_t)) {
        uint64_t left;
        uint64_t right;
        memcpy(&left, a.data + i, sizeof left);
        memcpy(&right, b.data + i, sizeof right);
        if (left != right) {
            return be64toh(left) < be64toh(right) ? -1 : 1;
        }
    }
    for (; i < common; i++) {
        if (a.data[i] != b.data[i]) {
            return a.data[i] < b.data[i] ? -1 : 1;
        }
    }
    return (a.size > b.size) - (a.size < b.size);
}

static inline size_t record_encoded_size(const struct record *record)
{
    return RECORD_HEADER_BYTES + record->key.size + record->value.size;
}

// Pages and the journal both hold records in this form.
static inline void record_encode(struct wire_writer *writer, const struct record *record)
{
    wire_put_u16(writer, (uint16_t)record->key.size);
    wire_put_u16(writer, record->deleted ? RECORD_TOMBSTONE : (uint16_t)record->value.size);
    wire_put_bytes(writer, record->key.data, record->key.size);
    wire_put_bytes(writer, record->value.data, record->value.size);
}

// The record points into the reader's bytes.
static inline struct record record_decode(struct wire_reader *reader)
{
    struct record record;

    record.key.size = wire_get_u16(reader);
    record.value.size = wire_get_u16(reader);
    record.deleted = record.value.size == RECORD_TOMBSTONE;
    if (record.deleted) {
        record.value.size = 0;
    }
    record.key.data = wire_take(reader, record.key.size);
    record.value.data = wire_take(reader, record.value.size);
    if (record.key.data == NULL || record.value.data == NULL || record.key.size > RECORD_KEY_MAX ||
        record.value.size > RECORD_VALUE_MAX) {
        reader->failed = true;
        return (struct record){.deleted = true};
    }
    return record;
}
