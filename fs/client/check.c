#include "fs/client/check.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/sync.h"
#include "fs/client/client_private.h"

#define ROUNDS_MAX 16
#define POLLERS 32
#define SWEEPS_PER_FAILURE_TIMEOUT 10

struct shard_state {
    uint64_t token; // of the census that did this round's first phase
    uint64_t records_read;
    bool is_done;    // with this phase
    bool is_lost;    // that census has gone
    bool is_checked; // its report is in
};

struct driver {
    struct fs_client *client;
    struct fs_check *check;
    struct error *error;
    struct shard_state *shards;
    uint64_t round;

    // Of one sweep, which polls every shard once.
    uint32_t next_shard;
    bool was_calm;
    bool is_calm;
    int status;
};

static int explain(struct error *error, uint32_t shard, int status)
{
    switch (status) {
    case -ETIMEDOUT:
        return error_set(error, status, "shard %u does not answer; see `weft status`", shard);
    case -ENOSPC:
        return error_set(error, status, "shard %u has no room for its notes; free some space",
                         shard);
    case -EIO:
        return error_set(error, status, "shard %u has metadata that is damaged beyond repair",
                         shard);
    case -EUSERS:
        return error_set(error, status, "too many checks are running; try again in a few minutes");
    default:
        return error_set_errno(error, status, "shard %u cannot be checked", shard);
    }
}

static void take_answer(struct driver *driver, struct shard_state *shard,
                        struct wire_reader *results)
{
    struct fs_check *check = driver->check;
    uint64_t token = wire_get_u64(results);
    bool is_done = wire_get_u8(results) != 0;

    // In the first phase, a new owner simply starts again.
    if (check->phase == CHECK_PHASE_RECORDS) {
        shard->token = token;
        shard->is_done = is_done;
    }
    shard->is_lost |= token != shard->token;
    shard->is_done |= is_done;

    bool is_final =
        is_done && check->phase == CHECK_PHASE_LINKS && !shard->is_lost && !shard->is_checked;
    uint64_t records = check_report_decode(results, is_final ? &check->report : NULL);
    check->records_read += records - min_u64(records, shard->records_read);
    shard->records_read = records;
    shard->is_checked |= is_final;
}

static int poll_shard(struct driver *driver, uint32_t id)
{
    struct fs_client *client = driver->client;
    struct shard_state *shard = &driver->shards[id];
    uint64_t began = clock_now();
    struct shard_call call;
    struct effort effort;
    int status;

    shard_call_begin(&call, SHARD_CHECK, shard_handle(id), NULL);
    wire_put_u8(&call.arguments, CHECK_MESSAGE_POLL);
    wire_put_u64(&call.arguments, driver->round);
    wire_put_u8(&call.arguments, (uint8_t)driver->check->phase);
    wire_put_u8(&call.arguments, !shard->is_checked);
    wire_put_u8(&call.arguments, driver->was_calm);

    // A census that is not told to end does so by itself.
    bool is_farewell = driver->check->phase == CHECK_PHASE_END;
    effort_begin(&effort, client, NULL);
    while (shard_status_is_transient(status = shard_call_send(&call, client->rpc, client->view)) &&
           !is_farewell && (status = effort_pause(&effort)) == 0) {
        driver->is_calm = false;
    }
    driver->is_calm &= clock_now() - began < cluster_view_failure_timeout(client->view);
    if (status == 0 && !is_farewell) {
        take_answer(driver, shard, &call.rpc.results);
    }
    status = shard_call_end(&call, status);
    return is_farewell ? 0 : status;
}

static void run_poller(void *argument)
{
    struct driver *driver = argument;

    while (driver->status == 0 && driver->next_shard < driver->check->shard_count) {
        uint32_t id = driver->next_shard++;
        int status = poll_shard(driver, id);
        if (status != 0 && driver->status == 0) {
            driver->status = explain(driver->error, id, status);
        }
    }
}

static int sweep(struct driver *driver)
{
    struct fs_check *check = driver->check;

    driver->next_shard = 0;
    driver->status = 0;
    driver->was_calm = driver->is_calm;
    driver->is_calm = true;
    fiber_for_each(run_poller, driver, min_u64(POLLERS, check->shard_count), 0);

    check->shards_done = 0;
    for (uint32_t id = 0; id < check->shard_count; id++) {
        check->shards_done += driver->shards[id].is_done;
    }
    return driver->status;
}

static int run_phase(struct driver *driver)
{
    struct fs_check *check = driver->check;
    uint64_t longest =
        cluster_view_failure_timeout(driver->client->view) / SWEEPS_PER_FAILURE_TIMEOUT;

    check->shards_done = 0;
    for (uint32_t id = 0; id < check->shard_count; id++) {
        driver->shards[id].is_done = false;
    }
    for (uint64_t pause = MILLISECOND; !check->is_cancelled; pause = min_u64(2 * pause, longest)) {
        int status = sweep(driver);
        if (status != 0 || check->shards_done == check->shard_count) {
            return status;
        }
        fiber_sleep(pause);
    }
    return error_set(driver->error, -ECANCELED, "the check was cancelled");
}

// Returns how many shards are left to check, or an error.
static int run_round(struct driver *driver)
{
    struct fs_check *check = driver->check;
    int status = 0;
    int left = 0;

    check->round++;
    driver->round = random_next(random_of_core());
    for (check->phase = 0; check->phase < CHECK_PHASE_END && status == 0; check->phase++) {
        status = run_phase(driver);
    }
    check->phase = CHECK_PHASE_END;
    sweep(driver);

    for (uint32_t id = 0; id < check->shard_count; id++) {
        driver->shards[id] = (struct shard_state){.is_checked = driver->shards[id].is_checked};
        left += !driver->shards[id].is_checked;
    }
    return status != 0 ? status : left;
}

int fs_check_run(struct fs_client *client, struct fs_check *check, struct error *error)
{
    struct driver driver = {client, check, .error = error};
    int left;

    check->shard_count = cluster_view_map(client->view)->shard_count;
    driver.shards = memory_zeroed(check->shard_count, sizeof *driver.shards);
    do {
        left = run_round(&driver);
    } while (left > 0 && check->round < ROUNDS_MAX);
    free(driver.shards);

    if (left > 0) {
        return error_set(error, -EAGAIN,
                         "%d shards changed owner in each of %d rounds; see `weft status`", left,
                         ROUNDS_MAX);
    }
    return left;
}
