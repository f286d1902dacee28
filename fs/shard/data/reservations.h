// The segments that are open for writing, and the rows handed out in them.
//
// Reservations are kept only in memory. A segment is sealed by being forgotten here, whether
// because it has gone quiet or because the epoch has ended. A commit to a sealed segment is
// refused, so from then on its live blocks only dwindle, and it can be compacted and freed.
#pragma once

#include "base/sync.h"
#include "fs/shard/data/extent.h"

struct shard;

// Data that has survived compaction is likely to last, so it is kept apart from new data.
enum data_stream {
    DATA_STREAM_NEW,
    DATA_STREAM_MOVED,
    DATA_STREAM_COUNT,
};

struct reservations {
    struct list open;
    struct {
        struct open_segment *filling; // or NULL
        struct mutex opening;
    } streams[DATA_STREAM_COUNT];
};

void reservations_destroy(struct reservations *reservations);

// Reserves rows for at least `needed` blocks, at most FS_IO_BLOCKS, and for up to `wanted`. Fails
// with -ENOSPC or -EHOSTDOWN.
int reservations_take(struct shard *shard, enum data_stream stream, uint32_t needed,
                      uint32_t wanted, struct reservation *reservation);

// Hands out no more of a segment that a write has failed on.
void reservations_give_up(struct shard *shard, uint64_t segment);

bool reservations_is_open(const struct shard *shard, uint64_t segment);

// Checks that a stripe lies in reserved rows, and holds `data_bytes`. Fails with SHARD_VOID if its
// segment is sealed.
int reservations_check(const struct shard *shard, const struct placed_stripe *stripe,
                       size_t data_bytes);

// Counts a stripe as committed, so that its segment can be sealed sooner.
void reservations_note_commit(struct shard *shard, const struct placed_stripe *stripe);

uint64_t reservations_chore(struct shard *shard);
