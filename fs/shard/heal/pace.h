// Lets healing take all idle capacity, and give way to clients.
//
// While clients are busy, a shard does one step of healing at a time, and then rests for a multiple
// of the time that the step took. A step's time grows with the load, so the rest does too.
#pragma once

#include "base/sync.h"

struct shard;

enum pace_priority {
    PACE_CRITICAL, // one more failure would lose data
    PACE_NORMAL,
    PACE_BACKGROUND, // nobody waits for it, so it rests even when the cluster is idle
};

struct pace {
    struct mutex turn;
};

struct pace_step {
    enum pace_priority priority;
    bool has_turn;
    uint64_t began;
};

struct pace_step pace_begin(struct shard *shard, enum pace_priority priority);
void pace_end(struct shard *shard, struct pace_step step);
