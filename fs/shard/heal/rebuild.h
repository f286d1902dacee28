// Gives pieces of a data segment new chunks: to restore them, to drain a drive, or to even out
// space.
//
// A new chunk gets every row that holds any live byte. It replaces the old one in the segment's
// record only when it is whole, and the old one is freed only when that is durable. Extents name
// the segment, and not its drives, so nothing else changes.
#pragma once

#include "ec/repair.h"
#include "fs/shard/heal/pace.h"
#include "fs/shard/operation.h"

struct rebuild_order {
    uint32_t pieces;     // a bit for each
    uint32_t only_drive; // where a single piece must go, or 0 for anywhere
    enum pace_priority priority;
};

// The caller holds the segment, which is sealed. Returns how many pieces have moved: there may be
// room for only some. With room for none it fails with -ENOSPC or -EHOSTDOWN.
int rebuild_run(struct shard *shard, const struct segment *segment, struct rebuild_order order,
                struct repair_tally *tally);
