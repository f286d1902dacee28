// Reads the batches of one journal segment, each from whichever copy has it whole.
#pragma once

#include "fs/shard/store/batch.h"

// Zero it, and set `ec` and `segment`.
struct copies {
    struct ec *ec;
    uint64_t segment;
    size_t count;
    struct copy {
        struct chunk chunk;
        struct slice window; // blocks read ahead
        uint32_t window_block;
        bool has_bad_block; // so it is not read ahead
        bool out_of_reach;
    } copies[1 + MAP_PARITY_PIECES_MAX];
};

void copies_add(struct copies *copies, struct chunk chunk);
void copies_destroy(struct copies *copies);

// Reads the batch at `block`, which stays valid until the next call. Fails with:
//   -ENODATA    there is none: a copy was read, and no batch follows that would prove one
//   -EIO        it was acknowledged, but every copy that could be read is damaged
//   -EHOSTDOWN  no copy could be read, which proves nothing
int copies_read(struct copies *copies, uint32_t block, struct batch *batch);
