// Writes large data straight to the drives, in rows reserved from the file's shard. Writes that
// arrive together for one shard share a stripe.
#pragma once

#include "fs/client/client_private.h"
#include "fs/shard/data/extent.h"

// Where a write's bytes have been made durable.
struct landing {
    struct slice stripe; // an encoded struct placed_stripe
    uint64_t segment;
    size_t position;
};

// Fails with -ENOSPC or -ETIMEDOUT. Release the stripe afterwards.
int stripe_writer_place(struct fs_client *client, uint32_t shard, struct slice data,
                        struct landing *landing);

// The shard has refused a commit, so the rest of that segment's reservation is void too.
void stripe_writer_forget(struct fs_client *client, uint32_t shard, uint64_t segment);
