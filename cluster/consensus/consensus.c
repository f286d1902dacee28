#include "base/clock.h"
#include "base/memory.h"
#include "cluster/consensus/private.h"

static uint64_t next_timeout(struct consensus *consensus, uint64_t last_timeout)
{
    if (consensus->stored->seat == 0) {
        return NEVER;
    }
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
    for (;;) {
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
    consensus->saved_seat = options->stored->seat;
    if (consensus->saved_seat != 0) {
        mutex_lock(&consensus->lock);
        engine_start(consensus);
        mutex_unlock(&consensus->lock);
    }
    fiber_spawn(run_timer, consensus);
    return consensus;
}

void consensus_take_seat(struct consensus *consensus, struct cluster_map *map)
{
    struct stored *stored = consensus->stored;
    uint64_t seat = map_node(map, stored->node)->seat;
    mutex_lock(&consensus->lock);
    exchange_drop_unsent(consensus);
    stored_replace_map(stored, map);
    stored->seat = seat;
    stored->voted_for = 0;
    engine_start(consensus);
    engine_save(consensus);
    consensus->saved_seat = seat;
    mutex_unlock(&consensus->lock);
}

void consensus_notice_unseated(struct consensus *consensus)
{
    engine_announce(consensus);
}

uint64_t consensus_seat(const struct consensus *consensus)
{
    return consensus->stored->seat == consensus->saved_seat ? consensus->saved_seat : 0;
}

bool consensus_cannot_save(const struct consensus *consensus)
{
    return consensus->cannot_save;
}

uint32_t consensus_leader(const struct consensus *consensus)
{
    return consensus->stored->seat == 0 ? 0 : consensus->leader;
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
    return stored->seat != 0 && consensus->reign == stored->term ? consensus->reign : 0;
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

void consensus_hand_over(struct consensus *consensus, uint64_t reign, uint64_t seat)
{
    mutex_lock(&consensus->lock);
    if (consensus_reign(consensus) == reign) {
        engine_hand_over(consensus, seat);
    }
    mutex_unlock(&consensus->lock);
    while (consensus_reign(consensus) == reign && raft_transferee(&consensus->raft) != 0) {
        waitlist_wait(&consensus->progress);
    }
}
