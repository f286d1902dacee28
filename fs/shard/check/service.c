#include "fs/shard/check/service.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "fs/shard/check/ancestry.h"
#include "fs/shard/check/entries.h"
#include "fs/shard/check/files.h"
#include "fs/shard/check/links.h"
#include "fs/shard/check/names.h"
#include "fs/shard/check/pending.h"
#include "fs/shard/check/space.h"

#define CENSUSES_MAX 4

// Longer than a client waits for another shard, during which it polls no others.
#define ABANDONED_AFTER (150 * SECOND)

static int run_phase(struct census *census)
{
    int status = 0;

    if (census->phase == CHECK_PHASE_NAMES) {
        status = pending_drain(census);
        return status != 0 ? status : names_send(census);
    }
    if (census->judges && census->phase == CHECK_PHASE_RECORDS) {
        status = files_check(census);
        return status != 0 ? status : space_check(census);
    }
    return census->judges ? links_check(census) : 0;
}

static void fail(struct census *census, int status)
{
    census->failure = census->failure != 0 ? census->failure : status;
}

static void work(void *argument)
{
    struct census *census = argument;

    while (!census->is_over && census->failure == 0 && census->phase < CHECK_PHASE_END) {
        if (census->phase > census->allowed) {
            waitlist_wait(&census->changed);
        } else {
            fail(census, run_phase(census));
            census->phase++;
        }
    }
}

// Notes take space from the tree's reserve, which a full cluster needs for deleting.
static int spill(struct census *census)
{
    struct operation operation = operation_in_background(census->shard);
    int status = operation_check_space(&operation);

    if (status == 0) {
        status = notes_spill(&census->notes);
    }
    return status == -ESTALE || census_retries(census, &status) ? 0 : status;
}

// Spills the notes while the worker runs, and then cleans up.
static void keep(void *argument)
{
    struct census *census = argument;
    struct shard *shard = census->shard;
    struct fiber_group worker = {0};

    fiber_group_spawn(&worker, work, census);
    while (!census->is_over && !shard->store.stopped && !shard->store.owner.fenced &&
           clock_now() < census->polled_at + ABANDONED_AFTER) {
        if (census->failure == 0 && notes_are_full(&census->notes)) {
            fail(census, spill(census));
            waitlist_wake_all(&census->changed);
        } else {
            event_wait_until(&census->stirred, clock_now() + shard->failure_timeout);
        }
    }
    list_remove(&shard->censuses, &census->link);
    census->is_over = true;
    waitlist_wake_all(&census->changed);
    fiber_group_wait(&worker);
    notes_destroy(&census->notes);
    free(census);
}

// The census may end once the fiber blocks.
static struct census *find_census(const struct shard *shard, uint64_t round)
{
    LIST_FOR_EACH (link, &shard->censuses) {
        struct census *census = CONTAINER_OF(link, struct census, link);
        if (census->round == round && !census->is_over) {
            return census;
        }
    }
    return NULL;
}

// One that has missed the first phase can still send its names.
static struct census *start_census(struct shard *shard, uint64_t round, enum check_phase phase,
                                   bool judges)
{
    struct census *census = MEMORY_NEW(struct census);

    census->shard = shard;
    census->round = round;
    census->token = random_next(random_of_core());
    census->judges = judges && phase == CHECK_PHASE_RECORDS;
    census->phase = phase;
    notes_init(&census->notes, &shard->store);
    list_append(&shard->censuses, &census->link);
    fiber_group_spawn(&shard->users, keep, census);
    return census;
}

static void end_census(struct census *census)
{
    if (census != NULL) {
        census->is_over = true;
        census->notes.tree.stopped = true;
        event_raise(&census->stirred);
    }
}

static int serve_poll(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;
    struct shard *shard = operation->shard;
    uint64_t round = wire_get_u64(&rpc->arguments);
    enum check_phase phase = wire_get_u8(&rpc->arguments);
    bool judges = wire_get_u8(&rpc->arguments) != 0;
    bool is_calm = wire_get_u8(&rpc->arguments) != 0;
    struct census *census = find_census(shard, round);

    if (rpc->arguments.failed || phase > CHECK_PHASE_END) {
        return -EPROTO;
    }
    if (phase == CHECK_PHASE_END) {
        end_census(census);
        return 0;
    }
    if (census == NULL && shard->censuses.count == CENSUSES_MAX) {
        return -EUSERS;
    }
    census = census != NULL ? census : start_census(shard, round, phase, judges);
    census->polled_at = clock_now();
    census->allowed = max_u64(census->allowed, phase);
    waitlist_wake_all(&census->changed);
    pending_note_poll(census, is_calm);

    wire_put_u64(&rpc->results, census->token);
    wire_put_u8(&rpc->results, census->phase > phase);
    check_report_encode(&rpc->results, &census->report, census->phase == CHECK_PHASE_END);

    // So the answer covers all that the census has seen, and a stalled journal makes it late.
    operation->sequence = journal_last_sequence(shard->store.journal);
    return census->failure == -ECANCELED ? SHARD_ELSEWHERE : census->failure;
}

// Without a census, this shard has had a takeover, and is checked in a later round.
static int serve_names(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;
    struct census *census = find_census(operation->shard, wire_get_u64(&rpc->arguments));

    return census != NULL ? names_receive(census, &rpc->payload) : 0;
}

int serve_check(struct operation *operation)
{
    switch (wire_get_u8(&operation->rpc->arguments)) {
    case CHECK_MESSAGE_POLL:
        return serve_poll(operation);
    case CHECK_MESSAGE_NAMES:
        return serve_names(operation);
    case CHECK_MESSAGE_ENTRY:
        return entries_serve_lookup(operation);
    case CHECK_MESSAGE_PARENT:
        return ancestry_serve_parent(operation);
    default:
        return -EPROTO;
    }
}
