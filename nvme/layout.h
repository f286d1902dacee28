// Where things lie on a drive. It all follows from the drive's size and the chunk size.
//
//   | GPT | zone 0 | slots ... | zone 1 | slots ... | zone 2 | backup GPT |
//
// The three zones are copies of each other: the label, the node's records, the fence table and the
// slot table. docs/format/drive.md gives the bytes.
#pragma once

#include "base/common.h"

#define LAYOUT_ZONES 3
#define LAYOUT_MIDDLE_ZONE 1
#define LAYOUT_PARTITION_OFFSET MIB
#define LAYOUT_DRIVE_BYTES_MIN (16 * MIB)
#define LAYOUT_CHUNK_BYTES_MIN MIB
#define LAYOUT_CHUNK_BYTES_MAX (256 * MIB)
#define LAYOUT_SLOT_LIMIT ((uint32_t)1 << 20)

// Places for the node's records. The first is large, and the others are small.
#define LAYOUT_RECORDS 4

#define LAYOUT_SLOTS_PER_BLOCK 255
#define LAYOUT_FENCES_PER_BLOCK 1020
#define LAYOUT_FENCE_BLOCKS 65

// A range within each zone.
struct zone_range {
    uint32_t offset;
    uint32_t size;
};

struct layout {
    uint64_t drive_bytes;
    uint64_t zone_offsets[LAYOUT_ZONES];
    uint32_t zone_bytes;
    struct zone_range records[LAYOUT_RECORDS];
    struct zone_range fence_table;
    struct zone_range slot_table;

    uint32_t chunk_bytes;
    uint32_t chunk_count;
    uint32_t front_chunk_count; // how many of them lie before the middle zone
};

// The chunk count is 0 if the drive is too small, or if `chunk_bytes` is not 1 to 256 whole MiB.
// The zones do not depend on the chunk size. Space past LAYOUT_SLOT_LIMIT chunks is not used.
struct layout layout_plan(uint64_t drive_bytes, uint64_t chunk_bytes);

uint64_t layout_slot_offset(const struct layout *layout, uint32_t slot);
