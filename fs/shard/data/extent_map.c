// An extent's key holds its end, so the first extent of a range is the first key above its start.
#include "fs/shard/data/extent_map.h"

#include "fs/shard/data/segments.h"

#define TAIL_BUDGET 256

static void begin(struct extent_scan *scan, struct operation *operation, struct fs_handle file,
                  uint64_t from, uint64_t to, size_t budget)
{
    scan->operation = operation;
    scan->to = to;
    key_of_file(&scan->scan.first, file, FILE_EXTENT, from + 1);
    key_of_file(&scan->scan.end, file, FILE_EXTENT, to + EXTENT_BYTES_MAX);
    scan_begin(&scan->scan, operation->transaction, budget);
}

void extent_scan_begin(struct extent_scan *scan, struct operation *operation, struct fs_handle file,
                       uint64_t from, uint64_t to)
{
    begin(scan, operation, file, from, to, SCAN_UNLIMITED);
}

static bool decode(struct wire_reader *value, uint64_t end, struct extent *extent)
{
    value_check_version(value);
    extent_decode(value, extent);
    extent->offset = end - extent->length;
    value->failed |= extent->length > end;
    return !value->failed;
}

static uint64_t end_of(struct bytes key)
{
    struct fs_handle file;
    enum file_record record;
    uint64_t end;

    key_parse_file(key, &file, &record, &end);
    return end;
}

bool extent_scan_next(struct extent_scan *scan, struct extent *extent)
{
    struct wire_reader value;
    struct bytes key;

    if (scan->to == 0 || !scan_next(&scan->scan, &key, &value)) {
        return false;
    }
    decode(&value, end_of(key), extent);
    bool found = operation_check(scan->operation, &value, "an extent") && extent->offset < scan->to;

    // Looking further might load a page for nothing.
    if (!found || extent_end(extent) >= scan->to) {
        scan->to = 0;
    }
    return found;
}

bool extent_map_parse(const struct record *record, struct fs_handle *file, struct extent *extent)
{
    struct wire_reader value = wire_reader(record->value.data, record->value.size);
    enum file_record kind;
    uint64_t end;

    return key_parse_file(record->key, file, &kind, &end) && kind == FILE_EXTENT &&
           decode(&value, end, extent);
}

bool extent_map_find_ending(struct operation *operation, struct fs_handle file, uint64_t end,
                            struct extent *extent)
{
    struct wire_reader value;
    struct key key;

    key_of_file(&key, file, FILE_EXTENT, end);
    return transaction_get(operation->transaction, &key, &value) && decode(&value, end, extent);
}

static void store(struct operation *operation, struct fs_handle file, const struct extent *extent)
{
    uint8_t storage[EXTENT_ENCODED_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    extent_encode(&value, extent);
    key_of_file(&key, file, FILE_EXTENT, extent_end(extent));
    transaction_put(operation->transaction, &key, &value);
}

// Takes [from, to) out of one extent, and returns the number of bytes.
static uint64_t punch(struct operation *operation, struct fs_handle file,
                      const struct extent *extent, uint64_t from, uint64_t to)
{
    int64_t blocks = -(int64_t)extent_blocks(extent);

    if (extent->offset < from) {
        struct extent left = extent_cut(extent, 0, from);
        store(operation, file, &left);
        blocks += extent_blocks(&left);
    }
    if (extent_end(extent) > to) {
        struct extent right = extent_cut(extent, to, UINT64_MAX);
        store(operation, file, &right);
        blocks += extent_blocks(&right);
    } else {
        struct key key;
        key_of_file(&key, file, FILE_EXTENT, extent_end(extent));
        transaction_delete(operation->transaction, &key);
    }
    segments_add_live(operation, extent->segment, blocks);
    return extent_cut(extent, from, to).length;
}

uint64_t extent_map_remove(struct operation *operation, struct fs_handle file, uint64_t from,
                           uint64_t to)
{
    struct extent_scan scan;
    struct extent extent;
    uint64_t removed = 0;

    extent_scan_begin(&scan, operation, file, from, to);
    while (extent_scan_next(&scan, &extent)) {
        removed += punch(operation, file, &extent, from, to);
    }
    return removed;
}

bool extent_map_remove_tail(struct operation *operation, struct fs_handle file, uint64_t *from,
                            uint64_t *removed)
{
    uint64_t start = *from;
    struct extent_scan scan;
    struct extent extent;

    begin(&scan, operation, file, start, FS_FILE_SIZE_MAX, TAIL_BUDGET);
    for (;;) {
        while (extent_scan_next(&scan, &extent)) {
            *removed += punch(operation, file, &extent, start, FS_FILE_SIZE_MAX);
            *from = extent_end(&extent);
        }
        if (!scan.scan.paused) {
            return true;
        }
        // No extent that is left can begin this far before the next key.
        uint64_t next_end = end_of(key_bytes(&scan.scan.first));
        *from = max_u64(*from, next_end - min_u64(next_end, EXTENT_BYTES_MAX));
        if (*from > start) {
            return false;
        }
        scan_begin(&scan.scan, operation->transaction, TAIL_BUDGET);
    }
}

void extent_map_add_inline(struct operation *operation, struct fs_handle file, uint64_t offset,
                           struct bytes data)
{
    for (size_t done = 0; done < data.size; done += EXTENT_INLINE_MAX) {
        struct extent extent = {
            .offset = offset + done,
            .length = (uint32_t)min_u64(data.size - done, EXTENT_INLINE_MAX),
            .contents = data.data + done,
        };
        store(operation, file, &extent);
    }
}

void extent_map_add_placed(struct operation *operation, struct fs_handle file, uint64_t offset,
                           size_t length, const struct placed_stripe *stripe, size_t position)
{
    size_t piece_bytes = stripe->rows * BLOCK_BYTES;
    int64_t blocks = 0;

    segments_add_writer(operation, stripe, position,
                        &(struct writer){file, offset, (uint32_t)length});
    for (size_t end = position + length; position < end;) {
        size_t within = position % piece_bytes;
        struct extent extent = {
            .offset = offset,
            .length =
                (uint32_t)min_u64(min_u64(end - position, piece_bytes - within), EXTENT_BYTES_MAX),
            .segment = stripe->segment,
            .piece = (uint8_t)(position / piece_bytes),
            .row = stripe->first_row + (uint32_t)(within / BLOCK_BYTES),
            .skip = (uint16_t)(position % BLOCK_BYTES),
            .contents = stripe->checksums.next + position / BLOCK_BYTES * sizeof(uint32_t),
        };
        store(operation, file, &extent);
        blocks += extent_blocks(&extent);
        offset += extent.length;
        position += extent.length;
    }
    segments_add_live(operation, stripe->segment, blocks);
}
