// Checks and repairs one segment, or the whole tree. Both add to the counts of a scrub.
#pragma once

#include "fs/shard/shard.h"

// Fails with -EHOSTDOWN if a drive that is up did not answer, or if the segment is busy.
int inspect_segment(struct shard *shard, uint64_t id, enum pace_priority priority,
                    struct shard_scrub *counts);

// Returns once the damaged runs, and the journal, have been written again.
int inspect_tree(struct shard *shard, enum pace_priority priority, struct shard_scrub *counts);
