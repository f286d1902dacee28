#include "fs/shard/names/participant.h"

#include "base/counters.h"
#include "fs/shard/names/plan.h"
#include "fs/shard/walk.h"

// No client waits for a resolution to be durable, so it waits to share another's journal write.
#define RESOLUTION_DELAY (2 * MILLISECOND)

struct resolution {
    uint64_t plan;
    bool committed;
};

static void set_locks(struct operation *operation, const struct plan *plan, uint64_t locked_by)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        struct inode inode;
        if (inode_find(operation, plan->steps[i].inode, &inode)) {
            inode.locked_by = locked_by;
            inode_store(operation, &inode);
        }
    }
}

static int prepare(struct operation *operation, void *argument)
{
    const struct plan *plan = argument;
    uint8_t storage[PLAN_ENCODED_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    int status = plan_apply(operation, plan);
    if (status != 0) {
        return status;
    }
    transaction_undo(operation->transaction);
    set_locks(operation, plan, plan->id);
    plan_encode(&value, plan, operation->shard->id);
    key_of_shard(&key, KEYS_INTENT, plan->id, 0);
    transaction_put(operation->transaction, &key, &value);
    return 0;
}

int serve_prepare(struct operation *operation)
{
    struct plan plan;

    plan_decode(&operation->rpc->arguments, &plan);
    if (operation->rpc->arguments.failed) {
        return -EPROTO;
    }
    operation->file.filesystem = plan.filesystem;
    operation->plan = plan.id;
    int status = operation_run(operation, prepare, &plan);
    shard_wake(operation->shard, CHORE_INTENTS);
    return status;
}

static int apply_decision(struct operation *operation, void *argument)
{
    const struct resolution *resolution = argument;
    struct wire_reader value;
    struct plan plan;
    struct key key;

    key_of_shard(&key, KEYS_INTENT, resolution->plan, 0);
    if (!operation_get(operation, &key, &value)) {
        return 0;
    }
    plan_decode(&value, &plan);
    if (!operation_check(operation, &value, "an intent")) {
        return -EIO;
    }
    operation->file.filesystem = plan.filesystem;
    if (resolution->committed && plan_apply(operation, &plan) != 0) {
        transaction_report_damage(operation->transaction, "a prepared change no longer applies");
    }
    set_locks(operation, &plan, 0);
    transaction_delete(operation->transaction, &key);
    return 0;
}

static int resolve(struct operation *operation, struct resolution resolution)
{
    operation->plan = resolution.plan;
    int status = operation_run(operation, apply_decision, &resolution);
    waitlist_wake_all(&operation->shard->unblocked);
    return status;
}

int serve_resolve(struct operation *operation)
{
    struct wire_reader *arguments = &operation->rpc->arguments;
    struct resolution resolution;

    resolution.plan = wire_get_u64(arguments);
    resolution.committed = wire_get_u8(arguments) != 0;
    int status = arguments->failed ? -EPROTO : resolve(operation, resolution);
    store_pause(&operation->shard->store, RESOLUTION_DELAY);
    return status;
}

static void ask_coordinator(struct operation *operation, const struct plan *plan)
{
    struct resolution resolution = {.plan = plan->id};
    struct shard_call call;

    shard_call_begin(&call, SHARD_ASK, shard_handle(plan->coordinator), NULL);
    wire_put_u64(&call.arguments, plan->id);
    int status = operation_call(operation, &call);
    resolution.committed = wire_get_u8(&call.rpc.results) != 0;

    if (shard_call_end(&call, status) == 0) {
        counter_add(COUNTER_ASKED_INTENTS, 1);
        resolve(operation, resolution);
    }
}

uint64_t participant_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    bool found = false;
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_INTENT, 0, UINT64_MAX);
    while ((status = walk_next(&walk, &operation)) > 0) {
        struct plan plan;
        plan_decode(&walk.value, &plan);
        if (!walk.value.failed) {
            ask_coordinator(&operation, &plan);
        }
        found = true;
    }
    // Nearly every intent is resolved at once, so do not look each time that one is made.
    store_pause(&shard->store, shard->failure_timeout / 4);
    return found || status != 0 ? 0 : NEVER;
}
