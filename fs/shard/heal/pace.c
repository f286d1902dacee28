#include "fs/shard/heal/pace.h"

#include "base/clock.h"
#include "fs/shard/shard.h"

static const uint64_t rest_multiples[] = {
    [PACE_CRITICAL] = 2,
    [PACE_NORMAL] = 4,
    [PACE_BACKGROUND] = 30,
};

struct pace_step pace_begin(struct shard *shard, enum pace_priority priority)
{
    struct pace_step step = {.priority = priority};

    step.has_turn = priority != PACE_BACKGROUND && ec_clients_are_busy(shard->ec);
    if (step.has_turn) {
        mutex_lock(&shard->pace.turn);
    }
    step.began = clock_now();
    return step;
}

void pace_end(struct shard *shard, struct pace_step step)
{
    if (step.priority == PACE_BACKGROUND || (step.has_turn && ec_clients_are_busy(shard->ec))) {
        // A step that met a time-out says nothing about the load.
        uint64_t rest = (clock_now() - step.began) * rest_multiples[step.priority];
        store_pause(&shard->store, min_u64(rest, shard->failure_timeout));
    }
    if (step.has_turn) {
        mutex_unlock(&shard->pace.turn);
    }
}
