#include "nvme/layout.h"

#define SMALL_RECORD_BYTES (32 * KIB)
#define LARGE_RECORD_BYTES_MIN (512 * KIB)
#define LARGE_RECORD_BYTES_MAX (8 * MIB)
#define LARGE_RECORD_SHARE 256
#define BACKUP_GPT_BYTES MIB

static struct zone_range take_range(uint32_t *used_bytes, uint64_t size)
{
    struct zone_range range = {.offset = *used_bytes, .size = round_up(size, BLOCK_BYTES)};
    *used_bytes += range.size;
    return range;
}

// A table starts with a root block.
static uint64_t table_bytes(uint64_t blocks)
{
    return (1 + blocks) * BLOCK_BYTES;
}

static void plan_zones(struct layout *layout)
{
    uint64_t whole_mib = layout->drive_bytes / MIB;
    uint64_t most_slots = min_u64(layout->drive_bytes / LAYOUT_CHUNK_BYTES_MIN, LAYOUT_SLOT_LIMIT);
    uint64_t large_bytes =
        min_u64(max_u64(layout->drive_bytes / LARGE_RECORD_SHARE, LARGE_RECORD_BYTES_MIN),
                LARGE_RECORD_BYTES_MAX);

    uint32_t used_bytes = BLOCK_BYTES; // the label
    for (size_t i = 0; i < LAYOUT_RECORDS; i++) {
        layout->records[i] = take_range(&used_bytes, i == 0 ? large_bytes : SMALL_RECORD_BYTES);
    }
    layout->fence_table = take_range(&used_bytes, table_bytes(LAYOUT_FENCE_BLOCKS));
    layout->slot_table =
        take_range(&used_bytes, table_bytes(divide_up(most_slots, LAYOUT_SLOTS_PER_BLOCK)));

    layout->zone_bytes = round_up(used_bytes, MIB);
    layout->zone_offsets[0] = LAYOUT_PARTITION_OFFSET;
    layout->zone_offsets[1] = whole_mib / 2 * MIB;
    layout->zone_offsets[2] = whole_mib * MIB - BACKUP_GPT_BYTES - layout->zone_bytes;
}

static uint64_t zone_end(const struct layout *layout, size_t zone)
{
    return layout->zone_offsets[zone] + layout->zone_bytes;
}

static uint64_t chunks_after_zone(const struct layout *layout, size_t zone)
{
    return (layout->zone_offsets[zone + 1] - zone_end(layout, zone)) / layout->chunk_bytes;
}

struct layout layout_plan(uint64_t drive_bytes, uint64_t chunk_bytes)
{
    struct layout layout = {.drive_bytes = drive_bytes};
    if (drive_bytes < LAYOUT_DRIVE_BYTES_MIN) {
        return layout;
    }
    plan_zones(&layout);

    if (chunk_bytes < LAYOUT_CHUNK_BYTES_MIN || chunk_bytes > LAYOUT_CHUNK_BYTES_MAX ||
        chunk_bytes % MIB != 0) {
        return layout;
    }
    layout.chunk_bytes = chunk_bytes;
    layout.front_chunk_count = min_u64(chunks_after_zone(&layout, 0), LAYOUT_SLOT_LIMIT);
    layout.chunk_count =
        min_u64(layout.front_chunk_count + chunks_after_zone(&layout, 1), LAYOUT_SLOT_LIMIT);
    return layout;
}

uint64_t layout_slot_offset(const struct layout *layout, uint32_t slot)
{
    if (slot < layout->front_chunk_count) {
        return zone_end(layout, 0) + (uint64_t)slot * layout->chunk_bytes;
    }
    return zone_end(layout, 1) + (uint64_t)(slot - layout->front_chunk_count) * layout->chunk_bytes;
}
