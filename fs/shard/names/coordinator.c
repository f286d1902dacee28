#include "fs/shard/names/coordinator.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/memory.h"
#include "base/random.h"
#include "fs/shard/mutation.h"
#include "fs/shard/walk.h"

#define BACKOFF_FIRST (200 * MICROSECOND)
#define BACKOFF_MAX (50 * MILLISECOND)

#define NOT_SEEN UINT64_MAX

// What the participants are to be told.
struct verdict {
    struct shard *shard;
    uint64_t plan;
    bool committed;
    uint64_t sequence; // of the decision
    size_t participant_count;
    uint32_t participants[PLAN_STEPS_MAX];
};

struct attempt {
    const char *name;
    uint64_t seen;
    struct plan plan;
    int status; // of planning and preparing
    struct verdict verdict;
};

struct message {
    struct operation *operation;
    const struct attempt *attempt;
    const struct verdict *verdict;
    uint32_t participant;
    int status;
};

// Sends a message to every participant at once. Returns the first failure, but a conflict before
// any other, since the other may be a result of what conflicted.
static int tell_all(struct message message, fiber_function send)
{
    struct message messages[PLAN_STEPS_MAX];
    size_t count = message.verdict->participant_count;
    int status = 0;

    for (size_t i = 0; i < count; i++) {
        messages[i] = message;
        messages[i].participant = message.verdict->participants[i];
    }
    fiber_for_each(send, messages, count, sizeof messages[0]);
    for (size_t i = 0; i < count; i++) {
        if (status == 0 || messages[i].status == SHARD_CONFLICT) {
            status = messages[i].status;
        }
    }
    return status;
}

// It is sent once only: a second copy could arrive after the first was resolved, and be applied
// too.
static void send_prepare(void *argument)
{
    struct message *message = argument;
    struct shard_call call;

    shard_call_begin(&call, SHARD_PREPARE, shard_handle(message->participant), NULL);
    plan_encode(&call.arguments, &message->attempt->plan, message->participant);
    message->status = shard_call_end(&call, operation_call(message->operation, &call));
}

static void send_resolve(void *argument)
{
    struct message *message = argument;
    struct shard_call call;

    shard_call_begin(&call, SHARD_RESOLVE, shard_handle(message->participant), NULL);
    wire_put_u64(&call.arguments, message->verdict->plan);
    wire_put_u8(&call.arguments, message->verdict->committed);
    message->status = shard_call_end(&call, operation_call(message->operation, &call));
}

static int forget_decision(struct operation *operation, void *argument)
{
    const struct verdict *verdict = argument;
    struct key key;

    key_of_shard(&key, KEYS_DECISION, verdict->plan, 0);
    transaction_delete(operation->transaction, &key);
    return 0;
}

static int announce(struct verdict *verdict)
{
    struct operation operation = operation_in_background(verdict->shard);

    operation.sequence = verdict->sequence;
    int status = verdict->committed ? operation_settle(&operation, 0) : 0;
    if (status == 0) {
        status = tell_all((struct message){&operation, .verdict = verdict}, send_resolve);
    }
    if (status == 0 && verdict->committed) {
        status = operation_run(&operation, forget_decision, verdict);
    }
    return status;
}

static void announce_in_background(void *argument)
{
    struct verdict *verdict = argument;

    if (announce(verdict) != 0 && verdict->committed) {
        shard_wake(verdict->shard, CHORE_DECISIONS);
    }
    free(verdict);
}

static void record_decision(struct operation *operation, const struct verdict *verdict)
{
    uint8_t storage[1 + PLAN_STEPS_MAX * sizeof(uint32_t)];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    for (size_t i = 0; i < verdict->participant_count; i++) {
        wire_put_u32(&value, verdict->participants[i]);
    }
    key_of_shard(&key, KEYS_DECISION, verdict->plan, 0);
    transaction_put(operation->transaction, &key, &value);
}

static int decide(struct operation *operation, struct inode *directory, void *argument)
{
    const struct attempt *attempt = argument;

    // A failure, too, may rest on what was read here and elsewhere at different times.
    if (attempt->seen != NOT_SEEN &&
        directory_find(operation, directory, attempt->name).inode != attempt->seen) {
        return SHARD_CONFLICT;
    }
    int status = attempt->status != 0 ? attempt->status : plan_apply(operation, &attempt->plan);
    if (status != 0) {
        return status;
    }
    if (attempt->verdict.participant_count > 0) {
        record_decision(operation, &attempt->verdict);
    }
    return inode_load(operation, operation->file.inode, directory);
}

static void find_participants(const struct plan *plan, struct verdict *verdict)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        uint32_t shard = inode_shard(plan->steps[i].inode);
        bool known = shard == plan->coordinator;
        for (size_t j = 0; j < verdict->participant_count; j++) {
            known |= verdict->participants[j] == shard;
        }
        if (!known) {
            verdict->participants[verdict->participant_count++] = shard;
        }
    }
}

static int try_once(struct operation *operation, const char *name, planner make_plan,
                    void *argument)
{
    struct shard *shard = operation->shard;
    struct attempt attempt = {.name = name, .seen = NOT_SEEN};
    struct verdict *verdict = &attempt.verdict;
    bool is_retry = false;

    attempt.plan.id = random_next(random_of_core()) | 1;
    attempt.plan.coordinator = shard->id;
    attempt.plan.filesystem = operation->file.filesystem;
    attempt.plan.caller = operation->caller;
    *verdict = (struct verdict){.shard = shard, .plan = attempt.plan.id};

    attempt.status = make_plan(operation, &attempt.plan, &attempt.seen, argument);
    if (attempt.status == 0) {
        find_participants(&attempt.plan, verdict);
    }
    if (verdict->participant_count > 0) {
        table_set_add(&shard->active_plans, verdict->plan);
        operation->plan = verdict->plan;
        attempt.status =
            tell_all((struct message){operation, &attempt, verdict, 0, 0}, send_prepare);
    }

    int status = mutation_run(operation, decide, &attempt, &is_retry);
    if (verdict->participant_count > 0) {
        table_set_remove(&shard->active_plans, verdict->plan);
        operation->plan = 0;
        verdict->committed = status == 0 && !is_retry;
        verdict->sequence = operation->sequence;
        fiber_group_spawn(&shard->users, announce_in_background,
                          memory_duplicate(verdict, sizeof *verdict));
    }
    return status;
}

int coordinator_run(struct operation *operation, const char *name, planner make_plan,
                    void *argument)
{
    for (uint64_t backoff = BACKOFF_FIRST;; backoff = min_u64(2 * backoff, BACKOFF_MAX)) {
        int status = try_once(operation, name, make_plan, argument);
        if (status != SHARD_CONFLICT) {
            return status;
        }
        counter_add(COUNTER_PLAN_CONFLICTS, 1);
        if (clock_now() >= operation->deadline ||
            !store_pause(&operation->shard->store, random_below(random_of_core(), backoff))) {
            return SHARD_DELAYED;
        }
    }
}

static int look_up_decision(struct operation *operation, void *argument)
{
    const uint64_t *plan = argument;
    struct wire_reader value;
    struct key key;

    if (table_find(&operation->shard->active_plans, *plan) != NULL) {
        return -EINPROGRESS;
    }
    key_of_shard(&key, KEYS_DECISION, *plan, 0);
    wire_put_u8(&operation->rpc->results, operation_get(operation, &key, &value));
    return 0;
}

int serve_ask(struct operation *operation)
{
    uint64_t plan = wire_get_u64(&operation->rpc->arguments);
    return operation->rpc->arguments.failed ? -EPROTO
                                            : operation_run(operation, look_up_decision, &plan);
}

uint64_t coordinator_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    bool finished = true;
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_DECISION, 0, UINT64_MAX);
    while ((status = walk_next(&walk, &operation)) > 0) {
        struct verdict verdict = {
            .shard = shard,
            .plan = key_first_number(key_bytes(&walk.key)),
            .committed = true,
            .sequence = operation.sequence,
        };
        while (walk.value.remaining > 0 && verdict.participant_count < PLAN_STEPS_MAX) {
            verdict.participants[verdict.participant_count++] = wire_get_u32(&walk.value);
        }
        finished &= !walk.value.failed && announce(&verdict) == 0;
    }
    store_pause(&shard->store, shard->failure_timeout / 4);
    return finished && status == 0 ? NEVER : 0;
}
