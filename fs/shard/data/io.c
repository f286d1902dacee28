#include "fs/shard/data/io.h"

#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/data/trimmer.h"
#include "fs/shard/mutation.h"
#include "fs/shard/names/permissions.h"

#define LAYOUT_BYTES_FIRST_TRY (8 * KIB)
#define RESERVATION_BLOCKS_MAX (16 * FS_IO_BLOCKS)

struct layout_query {
    uint64_t offset;
    uint32_t size;
    struct wire_writer layout;
};

struct write {
    uint64_t offset;
    size_t size;
    const uint8_t *data;         // of a small write
    struct placed_stripe stripe; // of a large one
    size_t position;
};

static void encode_layout(struct operation *operation, struct layout_query *query, uint64_t end)
{
    struct segment_record record = {0};
    struct extent_scan scan;
    struct extent whole;

    extent_scan_begin(&scan, operation, operation->file, query->offset, end);
    while (!query->layout.failed && extent_scan_next(&scan, &whole)) {
        struct extent extent = extent_cut(&whole, query->offset, end);
        wire_put_u64(&query->layout, extent.offset);
        extent_encode(&query->layout, &extent);
        if (extent.segment != 0 && (record.segment.id == extent.segment ||
                                    segments_load(operation, extent.segment, &record))) {
            segment_encode(&query->layout, &record.segment);
        }
    }
}

static int find_layout(struct operation *operation, void *argument)
{
    struct layout_query *query = argument;
    struct inode inode;

    int status = inode_load(operation, operation->file.inode, &inode);
    if (status == 0) {
        status = permissions_check_data(&operation->caller, &inode.attributes, FS_ACCESS_READ);
    }
    if (status != 0) {
        return status;
    }
    codec_put_attributes(&operation->rpc->results, &inode.attributes);
    query->layout = wire_writer(query->layout.start, query->layout.capacity);
    if (query->offset < inode.attributes.size && query->size > 0) {
        encode_layout(operation, query,
                      min_u64(query->offset + query->size, inode.attributes.size));
    }
    return query->layout.failed ? SHARD_TOO_FRAGMENTED : 0;
}

int serve_layout(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;
    struct layout_query query;

    query.offset = wire_get_u64(&rpc->arguments);
    query.size = wire_get_u32(&rpc->arguments);
    if (rpc->arguments.failed || query.size > FS_IO_MAX) {
        return -EPROTO;
    }
    int status = SHARD_TOO_FRAGMENTED;
    for (size_t capacity = LAYOUT_BYTES_FIRST_TRY;
         status == SHARD_TOO_FRAGMENTED && capacity <= RPC_PAYLOAD_MAX; capacity *= 8) {
        struct slice buffer = slice_allocate(capacity);
        query.layout = wire_writer(buffer.data, buffer.size);
        status = operation_run(operation, find_layout, &query);
        buffer.size = status == 0 ? query.layout.size : 0;
        payload_append(&rpc->reply_payload, buffer);
    }
    return status;
}

// Does all of a write but adding its extents: it leaves a hole for them.
static int make_room(struct operation *operation, struct inode *inode, const struct write *write)
{
    struct fs_attributes *attributes = &inode->attributes;

    int status = permissions_check_data(&operation->caller, attributes, FS_ACCESS_WRITE);
    if (status != 0 || write->size == 0) {
        return status;
    }
    if (write->offset > FS_FILE_SIZE_MAX - write->size) {
        return -EFBIG;
    }
    uint64_t end = write->offset + write->size;
    if (end > attributes->size && (status = trimmer_check_growth(operation, inode, end)) != 0) {
        return status;
    }
    if (write->offset < attributes->size) {
        attributes->used_bytes -= extent_map_remove(operation, operation->file, write->offset, end);
    }
    attributes->used_bytes += write->size;
    attributes->size = max_u64(attributes->size, end);
    permissions_note_write(&operation->caller, attributes);
    inode_touch_contents(inode);
    inode_store(operation, inode);
    return 0;
}

// Tiny writes join the inline extent before them, up to a block, so that a log is not all crumbs.
static void add_small(struct operation *operation, const struct write *write)
{
    struct bytes data = {write->data, write->size};
    uint64_t offset = write->offset;
    uint8_t joined[BLOCK_BYTES];
    struct extent before;

    if (data.size < BLOCK_BYTES &&
        extent_map_find_ending(operation, operation->file, offset, &before) &&
        before.segment == 0 && before.length + data.size <= sizeof joined) {
        memcpy(joined, before.contents, before.length);
        memcpy(joined + before.length, data.data, data.size);
        data = (struct bytes){joined, before.length + data.size};
        offset = before.offset;
        extent_map_remove(operation, operation->file, offset, write->offset);
    }
    extent_map_add_inline(operation, operation->file, offset, data);
    if (!transaction_is_doomed(operation->transaction)) {
        packer_note(operation->shard, operation->file, offset, data.size);
    }
}

static int write_small(struct operation *operation, struct inode *inode, void *argument)
{
    const struct write *write = argument;

    int status = make_room(operation, inode, write);
    if (status != 0 || write->size == 0) {
        return status;
    }
    status = operation_check_space(operation);
    if (status == 0) {
        status = packer_check_room(operation);
    }
    if (status == 0) {
        add_small(operation, write);
    }
    return status;
}

int serve_write(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;

    if (rpc->payload.size > SHARD_JOURNALED_WRITE_MAX) {
        return -EPROTO;
    }
    struct slice data = payload_flatten(&rpc->payload, 0, rpc->payload.size);
    struct write write = {wire_get_u64(&rpc->arguments), data.size, .data = data.data};
    int status = mutation_run(operation, write_small, &write, NULL);

    slice_release(&data);
    return status;
}

int serve_reserve(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;
    uint32_t needed = wire_get_u32(&rpc->arguments);
    uint32_t wanted = wire_get_u32(&rpc->arguments);
    uint64_t failed_segment = wire_get_u64(&rpc->arguments);
    struct reservation reservation;

    if (rpc->arguments.failed || needed == 0 || needed > FS_IO_BLOCKS || wanted < needed) {
        return -EPROTO;
    }
    // The client may be cut off from drives that this shard can reach.
    reservations_give_up(operation->shard, failed_segment);
    while (rpc->arguments.remaining > 0) {
        ec_distrust_drive(operation->shard->ec, wire_get_u32(&rpc->arguments));
    }
    int status = reservations_take(operation->shard, DATA_STREAM_NEW, needed,
                                   (uint32_t)min_u64(wanted, RESERVATION_BLOCKS_MAX), &reservation);
    if (status == 0) {
        segment_encode(&rpc->results, &reservation.segment);
        wire_put_u32(&rpc->results, reservation.first_row);
        wire_put_u32(&rpc->results, reservation.rows);
    }
    return status;
}

static int commit_large(struct operation *operation, struct inode *inode, void *argument)
{
    const struct write *write = argument;

    int status =
        reservations_check(operation->shard, &write->stripe, write->position + write->size);
    if (status == 0) {
        status = make_room(operation, inode, write);
    }
    if (status == 0) {
        segments_add_stripe(operation, &write->stripe);
        extent_map_add_placed(operation, operation->file, write->offset, write->size,
                              &write->stripe, write->position);
    }
    return status;
}

int serve_commit(struct operation *operation)
{
    struct wire_reader *arguments = &operation->rpc->arguments;
    struct write write = {0};

    write.offset = wire_get_u64(arguments);
    write.size = wire_get_u32(arguments);
    write.position = wire_get_u32(arguments);
    placed_stripe_decode(arguments, &write.stripe);
    arguments->failed |= write.size == 0 || write.size > FS_IO_MAX;

    int status = mutation_run(operation, commit_large, &write, NULL);
    if (write.position == 0) {
        reservations_note_commit(operation->shard, &write.stripe);
    }
    return status;
}
