#include "fs/shard/shard.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/memory.h"
#include "fs/shard/data/collector.h"
#include "fs/shard/data/sweeper.h"
#include "fs/shard/data/trimmer.h"
#include "fs/shard/mutation.h"
#include "fs/shard/names/births.h"
#include "fs/shard/names/coordinator.h"
#include "fs/shard/names/participant.h"

// Does some work, and returns how long to rest unless it is woken: 0 to go on, or NEVER.
typedef uint64_t (*chore_function)(struct shard *shard);

static const chore_function chore_functions[CHORE_COUNT] = {
    [CHORE_PACK] = packer_chore,           [CHORE_SEAL] = reservations_chore,
    [CHORE_FREE] = collector_free_chore,   [CHORE_COMPACT] = collector_compact_chore,
    [CHORE_TRIM] = trimmer_chore,          [CHORE_SWEEP] = sweeper_chore,
    [CHORE_HEAL] = healer_chore,           [CHORE_SCRUB] = scrubber_chore,
    [CHORE_BIRTHS] = births_chore,         [CHORE_INTENTS] = participant_chore,
    [CHORE_DECISIONS] = coordinator_chore, [CHORE_REPLIES] = mutation_forget_chore,
};

struct chore_fiber {
    struct shard *shard;
    enum chore chore;
};

static void run_chore(void *argument)
{
    const struct chore_fiber *self = argument;
    struct shard *shard = self->shard;

    while (!shard->store.stopped) {
        uint64_t rest = chore_functions[self->chore](shard);
        if (rest == 0) {
            fiber_yield();
        } else if (!shard->store.stopped) {
            event_wait_until(&shard->chores[self->chore],
                             rest == NEVER ? NEVER : clock_now() + rest);
        }
    }
}

static void report(struct shard *shard, const char *waiting_for)
{
    if (!shard->store.stopped) {
        cluster_view_report_shard(shard->view, shard->id, shard->store.owner.epoch, waiting_for);
    }
}

static bool take_over(struct shard *shard)
{
    struct error reported = {0};
    struct error error;

    while (!shard->store.stopped && store_open(&shard->store, &error) != 0) {
        if (!shard->store.stopped && strcmp(error.message, reported.message) != 0) {
            log_warning("shard %u is waiting: %s", shard->id, error.message);
            counter_add(COUNTER_TAKEOVER_WAITS, reported.message[0] == '\0');
            report(shard, error.message);
            reported = error;
        }
        cluster_view_wait(shard->view, clock_now() + shard->failure_timeout / 10);
    }
    return !shard->store.stopped;
}

static void live(void *argument)
{
    struct shard *shard = argument;
    struct chore_fiber chores[CHORE_COUNT];

    if (take_over(shard)) {
        log_debug("shard %u serves at epoch %u", shard->id, shard->store.owner.epoch);
        counter_add(COUNTER_TAKEOVERS, shard->store.owner.epoch > 1);
        shard->serving = true;
        shard->serving_since = clock_now();
        waitlist_wake_all(&shard->unblocked);
        report(shard, NULL);
        sweeper_suspect_all(shard);
        for (enum chore chore = 0; chore < CHORE_COUNT; chore++) {
            chores[chore] = (struct chore_fiber){shard, chore};
            fiber_group_spawn(&shard->users, run_chore, &chores[chore]);
        }
    }
    fiber_group_wait(&shard->users);

    store_destroy(&shard->store);
    reservations_destroy(&shard->reservations);
    packer_destroy(&shard->packer);
    births_destroy(shard->births);
    leases_destroy(&shard->leases);
    table_set_destroy(&shard->active_plans);
    free(shard);
}

struct shard *shard_start(const struct shard_options *options)
{
    struct shard *shard = MEMORY_NEW(struct shard);

    shard->id = options->id;
    shard->rpc = options->rpc;
    shard->ec = options->ec;
    shard->view = ec_view(options->ec);
    shard->failure_timeout = cluster_view_failure_timeout(shard->view);
    shard->births = births_create(shard);
    leases_init(&shard->leases, options->epoch);
    store_init(&shard->store, &(struct store_options){
                                  .ec = options->ec,
                                  .shard = options->id,
                                  .epoch = options->epoch,
                                  .cache = options->cache,
                                  .memtable_bytes = options->memtable_bytes,
                                  .visit_replayed = packer_note_replayed,
                                  .context = shard,
                              });
    fiber_spawn(live, shard);
    return shard;
}

void shard_note_map(struct shard *shard)
{
    shard_wake(shard, CHORE_HEAL);
    shard_wake(shard, CHORE_SCRUB);
}

void shard_stop(struct shard *shard)
{
    shard->serving = false;
    store_stop(&shard->store);
    waitlist_wake_all(&shard->unblocked);
    for (enum chore chore = 0; chore < CHORE_COUNT; chore++) {
        shard_wake(shard, chore);
    }
}
