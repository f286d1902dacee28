// A value that is kept in all three zones of a drive, and replaced in place.
//
// A write goes in two rounds, the middle zone in one and the outer zones in the other, and succeeds
// only when all three have it. So:
//
//   - a power cut spoils at most one round's copies, and the rest hold the old value or the new;
//   - every valid copy is at least as new as the last successful write, so damage to the others
//     cannot roll the value back;
//   - a copy that rotted unseen, followed by a cut, still leaves one.
//
// Callers run one write at a time on each mirror.
#pragma once

#include "nvme/drive.h"

#define MIRROR_HEADER_BYTES 16

struct mirror {
    const struct drive *drive;
    uint32_t offset; // within each zone
    // The round that goes first must spare a good copy. These functions keep track of which.
    bool middle_last;
};

struct mirror_value {
    uint64_t generation;
    struct slice body;
    bool whole; // all three copies have it
};

// Finds the valid copy with the highest generation, within `capacity` bytes that include the
// header. With none, it fails with -EIO if any copy was unreadable, and otherwise -EBADMSG.
int mirror_read(struct mirror *mirror, size_t capacity, struct mirror_value *value);

int mirror_write(struct mirror *mirror, uint64_t generation, const void *body, size_t size);

// The same rounds for whole blocks that carry their own checksum.
int mirror_write_blocks(struct mirror *mirror, struct slice blocks);
