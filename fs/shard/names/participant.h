// A shard's part in a plan that another coordinates (fs/shard/names/coordinator.h).
//
// Preparing tries the steps, takes them back, and stores them as an intent that locks their inodes
// against readers and writers alike. Since nothing can then change, the steps will still succeed
// when the decision comes.
#pragma once

#include "fs/shard/operation.h"

int serve_prepare(struct operation *operation);
int serve_resolve(struct operation *operation);

uint64_t participant_chore(struct shard *shard);
