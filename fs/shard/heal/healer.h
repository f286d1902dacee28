// Keeps a shard's segments at full protection, at full width, and evenly spread.
//
// Whenever the drives change, it surveys the segments, reports to the leader, and works through
// the least protected first. Every shard does so at once, and reads from and writes to all drives,
// so the rate of a rebuild grows with the cluster. The leader decides when a drive is given up on.
#pragma once

#include "base/common.h"

struct shard;

struct healer {
    uint64_t drives_digest; // as of the last survey
    uint64_t next_survey_at;
    uint64_t rebuilt_bytes;
};

uint64_t healer_chore(struct shard *shard);
