// Frees orphans: chunks of this shard that no segment has any more, or ever had.
//
// They are left by earlier epochs, by creations that timed out, and by frees that could not reach
// their drive. Chunks of later epochs are not this owner's to judge.
#pragma once

#include "fs/shard/shard.h"

// Has every drive swept, as is needed after a takeover.
void sweeper_suspect_all(struct shard *shard);

uint64_t sweeper_chore(struct shard *shard);
