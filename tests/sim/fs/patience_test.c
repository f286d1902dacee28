// Shards forget outcomes, so a client must not send a change again after its patience has ended.
#include "base/sync.h"
#include "fs/client/client_private.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

struct retrier {
    struct rack *rack;
    bool is_waiting;
    int status;
};

static void wait_to_retry(struct node_core *core, void *argument)
{
    struct retrier *retrier = argument;
    struct effort effort;

    effort_begin(&effort, core->client, NULL);
    effort.pause = SECOND;
    retrier->is_waiting = true;
    retrier->status = effort_pause(&effort);
    retrier->is_waiting = false;
}

static void run_retrier(void *argument)
{
    struct retrier *retrier = argument;

    CHECK(rack_call(retrier->rack, 1, 0, wait_to_retry, retrier));
}

static void pause_between_attempts(struct sim *sim, void *argument)
{
    struct retrier retrier = {.rack = rack_create(sim, &(struct rack_shape){0})};
    struct fiber_group retrying = {0};

    fiber_sleep(5 * SECOND);
    fiber_group_spawn(&retrying, run_retrier, &retrier);
    while (!retrier.is_waiting) {
        fiber_sleep(10 * MICROSECOND);
    }
    sim_machine_pause(rack_machine(retrier.rack, 1));
    fiber_sleep(210 * SECOND);
    sim_machine_resume(rack_machine(retrier.rack, 1));
    fiber_group_wait(&retrying);
    CHECK_EQ(retrier.status, -ETIMEDOUT);
}

TEST(a_client_that_was_paused_for_minutes_does_not_retry)
{
    sim_run_seeds(1, pause_between_attempts, NULL);
}
