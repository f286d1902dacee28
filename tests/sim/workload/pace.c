#include "tests/sim/workload/pace.h"

void pace_give_permits(struct run *run, uint64_t count)
{
    run->permits = max_u64(run->permits, count);
    waitlist_wake_all(&run->permit_given);
}

void pace_stir(struct run *run)
{
    uint64_t burst = run_between(run, PACE_BURST_MAX / 4, PACE_BURST_MAX);
    uint64_t target = run->totals->operations + run_below(run, burst);
    uint64_t deadline = clock_now() + run->shape->failure_timeout / 10;
    pace_give_permits(run, burst);
    while (run->totals->operations < target &&
           waitlist_wait_until(&run->operation_ended, deadline)) {
    }
    fiber_sleep(run_any_scale(run, MILLISECOND));
}

void pace_drain(struct run *run)
{
    run->must_serve_since = min_u64(run->must_serve_since, clock_now());
    while (run->permits > 0 || run->operations_running > 0) {
        waitlist_wait(&run->operation_ended);
    }
    run->undrained_episodes = 0;
}

// Failures are noticed, leases lapse and shards move within a few time-outs, so most waits are on
// that scale. The rest are much shorter.
void pace_linger(struct run *run)
{
    uint64_t longest = 4 * run->shape->failure_timeout;
    fiber_sleep(run_one_in(run, 4) ? run_any_scale(run, longest) : run_below(run, longest));
}

void pace_endure(struct run *run)
{
    pace_stir(run);
    pace_linger(run);
    if (run_one_in(run, 2)) {
        log_info("*** the cluster must serve in spite of this");
        pace_drain(run);
    }
    pace_stir(run);
}
