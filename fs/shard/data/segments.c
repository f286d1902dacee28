#include "fs/shard/data/segments.h"

static uint64_t use_of(const struct operation *operation, const struct segment_record *record)
{
    uint64_t chunk_blocks = cluster_view_map(operation->shard->view)->chunk_blocks;
    uint64_t use = divide_up(record->live_blocks * SEGMENT_USE_FULL,
                             chunk_blocks * record->segment.data_pieces);
    return min_u64(use, SEGMENT_USE_FULL);
}

bool segments_find(struct operation *operation, uint64_t id, struct segment_record *record)
{
    struct wire_reader value;
    struct key key;

    key_of_shard(&key, KEYS_SEGMENT, id, 0);
    if (!operation_get(operation, &key, &value)) {
        return false;
    }
    record->live_blocks = wire_get_u64(&value);
    segment_decode(&value, &record->segment);
    return operation_check(operation, &value, "a segment");
}

bool segments_load(struct operation *operation, uint64_t id, struct segment_record *record)
{
    bool found = segments_find(operation, id, record);
    if (!found) {
        transaction_report_damage(operation->transaction, "an extent names a missing segment");
    }
    return found;
}

static void store(struct operation *operation, const struct segment_record *record)
{
    uint8_t storage[16 + SEGMENT_ENCODED_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    wire_put_u64(&value, record->live_blocks);
    segment_encode(&value, &record->segment);
    key_of_shard(&key, KEYS_SEGMENT, record->segment.id, 0);
    transaction_put(operation->transaction, &key, &value);
}

static void index_use(struct operation *operation, uint64_t id, uint64_t use, bool present)
{
    uint8_t storage[1];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    key_of_shard(&key, KEYS_BY_USE, use, id);
    if (present) {
        transaction_put(operation->transaction, &key, &value);
    } else {
        transaction_delete(operation->transaction, &key);
    }
}

void segments_add(struct operation *operation, const struct segment *segment)
{
    store(operation, &(struct segment_record){.segment = *segment});
    index_use(operation, segment->id, 0, true);
}

void segments_delete(struct operation *operation, uint64_t id)
{
    struct key key;

    key_of_shard(&key, KEYS_SEGMENT, id, 0);
    transaction_delete(operation->transaction, &key);
    index_use(operation, id, 0, false);
}

void segments_add_live(struct operation *operation, uint64_t id, int64_t blocks)
{
    struct segment_record record;

    if (id == 0 || blocks == 0 || !segments_load(operation, id, &record)) {
        return;
    }
    if (blocks < 0 && (uint64_t)-blocks > record.live_blocks) {
        transaction_report_damage(operation->transaction, "a segment's live count is too low");
        return;
    }
    uint64_t use_before = use_of(operation, &record);
    record.live_blocks += (uint64_t)blocks;
    store(operation, &record);

    uint64_t use = use_of(operation, &record);
    if (use != use_before) {
        index_use(operation, id, use_before, false);
        index_use(operation, id, use, true);
    }
    if (use == 0) {
        shard_wake(operation->shard, CHORE_FREE);
    }
}

void segments_add_stripe(struct operation *operation, const struct placed_stripe *stripe)
{
    uint8_t storage[PLACED_ENCODED_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    wire_put_u32(&value, stripe->rows);
    wire_put_bytes(&value, stripe->checksums.next, stripe->checksums.remaining);
    key_of_shard(&key, KEYS_STRIPE, stripe->segment, (uint64_t)stripe->first_row << 32);
    transaction_put(operation->transaction, &key, &value);
}

void segments_add_writer(struct operation *operation, const struct placed_stripe *stripe,
                         size_t position, const struct writer *writer)
{
    uint8_t storage[32];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    codec_put_handle(&value, writer->file);
    wire_put_u64(&value, writer->offset);
    wire_put_u32(&value, writer->length);
    key_of_shard(&key, KEYS_STRIPE, stripe->segment,
                 (uint64_t)stripe->first_row << 32 | (1 + position));
    transaction_put(operation->transaction, &key, &value);
}

bool segments_parse_stripe(struct bytes key, struct wire_reader *value,
                           struct placed_stripe *stripe)
{
    if ((uint32_t)key_second_number(key) != 0) {
        return false;
    }
    stripe->segment = key_first_number(key);
    stripe->first_row = (uint32_t)(key_second_number(key) >> 32);
    stripe->rows = wire_get_u32(value);
    stripe->checksums = *value;
    return !value->failed;
}

bool segments_parse_writer(struct bytes key, struct wire_reader *value, struct writer *writer)
{
    if ((uint32_t)key_second_number(key) == 0) {
        return false;
    }
    writer->file = codec_get_handle(value);
    writer->offset = wire_get_u64(value);
    writer->length = wire_get_u32(value);
    return !value->failed && writer->length <= FS_IO_MAX && writer->offset <= FS_FILE_SIZE_MAX;
}
