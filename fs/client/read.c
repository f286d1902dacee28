// A read gets the range's layout from the shard, and then goes straight to the drives.
//
// It takes effect at the lookup. Blocks are never overwritten, so whatever the layout names either
// still holds the same bytes or is gone, and then the read starts again.
#include "base/counters.h"
#include "base/log.h"
#include "base/memory.h"
#include "fs/client/client_private.h"
#include "fs/shard/data/extent.h"

#define PARTS_AT_ONCE 64

struct part {
    struct ec *ec;
    struct extent extent;
    struct segment segment;
    struct slice data;
    int status;
};

struct read {
    struct ec *ec;
    struct slice layout;
    uint64_t position; // the file offset that `data` has reached
    uint64_t end;
    struct payload data;
};

static void fetch_part(void *argument)
{
    struct part *part = argument;
    if (part->extent.segment != 0) {
        part->status = extent_read(part->ec, &part->segment, &part->extent, &part->data);
    }
}

static bool decode_part(struct read *read, struct wire_reader *layout, uint64_t earliest,
                        struct part *part)
{
    struct extent *extent = &part->extent;
    uint64_t offset = wire_get_u64(layout);

    extent_decode(layout, extent);
    extent->offset = offset;
    if (extent->segment != 0) {
        segment_decode(layout, &part->segment);
    }
    if (layout->failed || offset < earliest || offset > read->end ||
        extent->length > read->end - offset) {
        return false;
    }
    part->ec = read->ec;
    part->status = 0;
    part->data = (struct slice){0};
    if (extent->segment == 0) {
        size_t position = (size_t)(extent->contents - read->layout.data);
        part->data = slice_share(read->layout, position, extent->length);
    }
    return true;
}

// Fetches the next few extents at once, and appends them with the holes before them.
static int fetch_some(struct read *read, struct wire_reader *layout)
{
    struct part parts[PARTS_AT_ONCE];
    uint64_t earliest = read->position;
    size_t count = 0;
    int status = 0;

    while (count < PARTS_AT_ONCE && layout->remaining > 0 && status == 0) {
        if (decode_part(read, layout, earliest, &parts[count])) {
            earliest = extent_end(&parts[count++].extent);
        } else {
            status = -EPROTO;
        }
    }
    fiber_for_each(fetch_part, parts, count, sizeof parts[0]);

    for (size_t i = 0; i < count; i++) {
        status = status != 0 ? status : parts[i].status;
        payload_append_zeros(&read->data, parts[i].extent.offset - read->position);
        payload_append(&read->data, parts[i].data);
        read->position = extent_end(&parts[i].extent);
    }
    return status;
}

// Appends nothing unless it succeeds. `*layout_checksum` identifies the layout that it tried.
static int try_read(struct effort *effort, struct fs_handle file, uint64_t offset, size_t size,
                    struct payload *data, struct fs_attributes *attributes,
                    uint32_t *layout_checksum)
{
    struct read read = {.ec = effort->client->ec, .position = offset};
    struct shard_call call;

    shard_call_begin(&call, SHARD_LAYOUT, file, &effort->caller);
    wire_put_u64(&call.arguments, offset);
    wire_put_u32(&call.arguments, (uint32_t)size);
    int status = effort_call(effort, &call);
    if (status == 0) {
        codec_get_attributes(&call.rpc.results, attributes);
        read.layout = payload_flatten(&call.rpc.reply_payload, 0, call.rpc.reply_payload.size);
    }
    status = shard_call_end(&call, status);

    if (status == 0 && offset < attributes->size) {
        struct wire_reader layout = wire_reader(read.layout.data, read.layout.size);
        read.end = min_u64(offset + size, attributes->size);
        while (status == 0 && layout.remaining > 0) {
            status = fetch_some(&read, &layout);
        }
        payload_append_zeros(&read.data, read.end - read.position);
    }
    if (status == 0) {
        payload_append_range(data, &read.data, 0, read.data.size);
    } else {
        *layout_checksum = hash_crc32c(0, read.layout.data, read.layout.size);
    }
    payload_release(&read.data);
    slice_release(&read.layout);
    return status;
}

static int read_range(struct effort *effort, struct fs_handle file, uint64_t offset, size_t size,
                      struct payload *data, struct fs_attributes *attributes)
{
    uint32_t failed_layout = 0;

    for (;;) {
        uint32_t layout = 0;
        int status = try_read(effort, file, offset, size, data, attributes, &layout);

        if ((status == -ENOENT || status == -EIO) && layout != failed_layout) {
            counter_add(COUNTER_STALE_LAYOUTS, 1);
            failed_layout = layout;
            continue;
        }
        if (status == -ENOENT || status == -EIO) {
            log_error("inode %llu: the data at offset %llu is damaged beyond repair",
                      (unsigned long long)file.inode, (unsigned long long)offset);
            return -EIO;
        }
        if (status != -EHOSTDOWN || (status = effort_pause(effort)) != 0) {
            return status;
        }
    }
}

int fs_read(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
            uint64_t offset, size_t size, struct payload *data, struct fs_attributes *attributes)
{
    size_t start = data->size;
    size_t step = size;
    struct effort effort;

    if (size > FS_IO_MAX) {
        return -EINVAL;
    }
    effort_begin(&effort, client, caller);
    for (;;) {
        size_t done = data->size - start;
        size_t wanted = min_u64(step, size - done);
        int status = read_range(&effort, file, offset + done, wanted, data, attributes);

        if (status == SHARD_TOO_FRAGMENTED) {
            step /= 2;
        } else if (status != 0 || done + wanted == size || data->size - start < done + wanted) {
            return status;
        }
    }
}
