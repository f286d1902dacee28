#include "nvme/label.h"

#include "base/hash.h"
#include "base/wire.h"

// The magic, the version and the checksum keep their places in every format version.
#define MAGIC "WEFTDISK"
#define MAGIC_BYTES 8
#define CHECKED_BYTES (BLOCK_BYTES - sizeof(uint32_t))

#define STAGE_INTENT 1
#define STAGE_COMPLETE 2

static void put_range(struct wire_writer *writer, struct zone_range range)
{
    wire_put_u32(writer, range.offset);
    wire_put_u32(writer, range.size);
}

static void put_layout(struct wire_writer *writer, const struct layout *layout)
{
    wire_put_u64(writer, layout->drive_bytes);
    wire_put_u32(writer, layout->chunk_bytes);
    wire_put_u32(writer, layout->chunk_count);
    wire_put_u32(writer, layout->front_chunk_count);
    wire_put_u32(writer, layout->zone_bytes);
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        wire_put_u64(writer, layout->zone_offsets[zone]);
    }
    for (size_t i = 0; i < LAYOUT_RECORDS; i++) {
        put_range(writer, layout->records[i]);
    }
    put_range(writer, layout->fence_table);
    put_range(writer, layout->slot_table);
}

struct slice label_encode(const struct drive_label *label, enum label_kind kind)
{
    struct slice block = slice_allocate(BLOCK_BYTES);
    struct wire_writer writer = wire_writer(block.data, block.size);
    wire_put_bytes(&writer, MAGIC, MAGIC_BYTES);
    wire_put_u32(&writer, label->format_version);
    wire_put_u32(&writer, kind == LABEL_COMPLETE ? STAGE_COMPLETE : STAGE_INTENT);
    wire_put_bytes(&writer, label->identity.cluster_id, DRIVE_ID_BYTES);
    wire_put_bytes(&writer, label->identity.uuid, DRIVE_ID_BYTES);
    wire_put_u32(&writer, label->identity.drive_id);
    wire_put_u32(&writer, label->identity.node_id);
    put_layout(&writer, &label->layout);
    wire_put_zeros(&writer, CHECKED_BYTES - writer.size);
    wire_put_u32(&writer, hash_crc32c(0, block.data, CHECKED_BYTES));
    return block;
}

static bool is_sealed(struct slice block)
{
    struct wire_reader tail = wire_reader(block.data + CHECKED_BYTES, sizeof(uint32_t));
    return memcmp(block.data, MAGIC, MAGIC_BYTES) == 0 &&
           wire_get_u32(&tail) == hash_crc32c(0, block.data, CHECKED_BYTES);
}

enum label_kind label_decode(struct slice block, struct drive_label *label)
{
    *label = (struct drive_label){0};
    if (!is_sealed(block)) {
        return LABEL_NONE;
    }
    struct wire_reader reader = wire_reader(block.data + MAGIC_BYTES, CHECKED_BYTES - MAGIC_BYTES);
    label->format_version = wire_get_u32(&reader);
    if (label->format_version != DRIVE_FORMAT_VERSION) {
        return label->format_version > DRIVE_FORMAT_VERSION ? LABEL_NEWER : LABEL_NONE;
    }

    enum label_kind kind = wire_get_u32(&reader) == STAGE_COMPLETE ? LABEL_COMPLETE : LABEL_INTENT;
    wire_get_bytes(&reader, label->identity.cluster_id, DRIVE_ID_BYTES);
    wire_get_bytes(&reader, label->identity.uuid, DRIVE_ID_BYTES);
    label->identity.drive_id = wire_get_u32(&reader);
    label->identity.node_id = wire_get_u32(&reader);
    uint64_t drive_bytes = wire_get_u64(&reader);
    label->identity.chunk_bytes = wire_get_u32(&reader);

    // The rest follows from the two sizes. Planning it afresh, and insisting that the label agrees,
    // means that no offset from the drive is ever trusted.
    label->layout = layout_plan(drive_bytes, label->identity.chunk_bytes);
    struct slice expected = label_encode(label, kind);
    bool agrees = memcmp(expected.data, block.data, BLOCK_BYTES) == 0;
    slice_release(&expected);
    return agrees && label->layout.chunk_count > 0 ? kind : LABEL_NONE;
}

bool label_same_identity(const struct drive_identity *a, const struct drive_identity *b)
{
    return memcmp(a->cluster_id, b->cluster_id, DRIVE_ID_BYTES) == 0 &&
           memcmp(a->uuid, b->uuid, DRIVE_ID_BYTES) == 0 && a->drive_id == b->drive_id &&
           a->chunk_bytes == b->chunk_bytes;
}
