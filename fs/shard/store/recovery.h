// The reading side of a shard's journal, for a takeover.
//
// Recovery first fences the journal set, in all but at most m domains. Every segment has m+1 copies
// in the set, so the old owner can then acknowledge nothing more, and at least one copy of all that
// it did acknowledge is at hand. The segment with the highest name and a valid head wins.
//
// Recovery changes nothing but fences. Whatever it cannot prove, it reports, and the caller waits.
#pragma once

#include "base/error.h"
#include "fs/shard/store/batch.h"

struct recovery_listener {
    // Called once, and first, unless the shard is new. Both return false for malformed bytes.
    bool (*checkpoint)(void *context, struct wire_reader manifest);
    bool (*transaction)(void *context, uint64_t sequence, struct wire_reader records);
    void *context;
};

// Replays the journal, and sets the last sequence number in it. The tail that it keeps may be on
// fewer than m+1 drives, so nothing may be served from it before a new checkpoint is stored.
int recovery_replay(struct segment_owner *owner, const struct recovery_listener *listener,
                    uint64_t *last_sequence, struct error *error);
