#include "base/clock.h"
#include "base/memory.h"
#include "cluster/consensus/private.h"

static uint64_t next_timeout(struct consensus *consensus, uint64_t last_timeout)
{
    if (raft_state(&consensus->raft) != RAFT_LEADER) {
        return raft_timeout(&consensus->raft) * MILLISECOND;
    }
    if (clock_now() < consensus->aside_until) {
        return consensus->aside_until;
    }
    return consensus->round_is_urgent ? 0 : last_timeout + consensus->options.periods.beat;
}

static void run_timer(void *argument)
{
    struct consensus *consensus = argument;
    uint64_t last_timeout = 0;
    while (!consensus->stored->abstains) {
        uint64_t due = next_timeout(consensus, last_timeout);
        if (clock_now() < due) {
            waitlist_wait_until(&consensus->timer, due);
            continue;
        }
        // After a stall, what has arrived meanwhile counts before its absence does.
        fiber_yield();
        mutex_lock(&consensus->lock);
        consensus->round_is_urgent = false;
        last_timeout = clock_now();
        engine_timeout(consensus);
        mutex_unlock(&consensus->lock);
    }
}

struct consensus *consensus_start(const struct consensus_options *options)
{
    struct consensus *consensus = MEMORY_NEW(struct consensus);
    consensus->options = *options;
    consensus->stored = options->stored;
    exchange_start(consensus);
    mutex_lock(&consensus->lock);
    engine_start(consensus);
    mutex_unlock(&consensus->lock);
    fiber_spawn(run_timer, consensus);
    return consensus;
}

uint32_t consensus_leader(const struct consensus *consensus)
{
    return consensus->stored->abstains ? 0 : consensus->leader;
}

uint64_t consensus_last_led_at(const struct consensus *consensus)
{
    return consensus->last_led_at;
}

// While the engine saves, `reign` may not have caught up with a newer term.
uint64_t consensus_reign(const struct consensus *consensus)
{
    const struct stored *stored = consensus->stored;
    if (clock_now() < consensus->aside_until) {
        return 0;
    }
    return !stored->abstains && consensus->reign == stored->term ? consensus->reign : 0;
}

bool consensus_commit(struct consensus *consensus, uint64_t reign, struct slice change)
{
    mutex_lock(&consensus->lock);
    uint64_t index = raft_last_index(&consensus->raft) + 1;
    if (consensus_reign(consensus) == reign) {
        engine_submit(consensus, change);
    }
    mutex_unlock(&consensus->lock);

    while (consensus_reign(consensus) == reign && consensus->stored->map->version < index) {
        waitlist_wait(&consensus->progress);
    }
    return consensus_reign(consensus) == reign;
}

bool consensus_confirm(struct consensus *consensus, uint64_t reign, bool urgent, uint64_t deadline)
{
    uint64_t ticket = ++consensus->tickets;
    if (urgent) {
        consensus->round_is_urgent = true;
        waitlist_wake_all(&consensus->timer);
    }
    while (consensus_reign(consensus) == reign) {
        if (exchange_has_confirmed(consensus, ticket)) {
            return true;
        }
        if (!waitlist_wait_until(&consensus->progress, deadline)) {
            break;
        }
    }
    return false;
}

void consensus_stand_aside(struct consensus *consensus)
{
    consensus->aside_until = clock_now() + 4 * consensus->options.periods.election;
    engine_announce(consensus);
}
