#include "fs/shard/operation.h"

#include "base/clock.h"

struct call {
    struct operation *operation;
    operation_function function;
    void *argument;
};

struct operation operation_in_background(struct shard *shard)
{
    return (struct operation){.shard = shard, .deadline = NEVER};
}

static int run_in_transaction(struct transaction *transaction, void *argument)
{
    const struct call *call = argument;
    struct operation *operation = call->operation;

    if (operation->rpc != NULL) {
        operation->rpc->results.size = 0;
    }
    operation->transaction = transaction;
    operation->obstacle = NULL;
    int status = call->function(operation, call->argument);
    operation->transaction = NULL;
    return operation->obstacle != NULL ? -EAGAIN : status;
}

int operation_run(struct operation *operation, operation_function function, void *argument)
{
    struct call call = {operation, function, argument};

    for (;;) {
        int status = transaction_run(&operation->shard->store, run_in_transaction, &call,
                                     operation->deadline, &operation->sequence);
        // With no obstacle, the function has passed on another shard's error.
        if (status != -EAGAIN || operation->obstacle == NULL) {
            return status;
        }
        status = operation->obstacle(operation, operation->obstacle_subject);
        if (status != 0) {
            return status;
        }
        if (clock_now() >= operation->deadline) {
            return SHARD_DELAYED;
        }
    }
}

int operation_block(struct operation *operation, operation_obstacle obstacle, uint64_t subject)
{
    operation->obstacle = obstacle;
    operation->obstacle_subject = subject;
    return -EAGAIN;
}

int operation_await_change(struct operation *operation, uint64_t subject)
{
    bool woken = waitlist_wait_until(&operation->shard->unblocked, operation->deadline);
    return woken ? 0 : SHARD_DELAYED;
}

int operation_settle(struct operation *operation, int status)
{
    int settled = store_settle(&operation->shard->store, operation->sequence, operation->deadline);
    return settled != 0 ? settled : status;
}

bool operation_get(struct operation *operation, const struct key *key, struct wire_reader *value)
{
    if (!transaction_get(operation->transaction, key, value)) {
        return false;
    }
    value_check_version(value);
    return true;
}

bool operation_check(struct operation *operation, const struct wire_reader *value, const char *what)
{
    if (value->failed) {
        transaction_report_damage(operation->transaction, what);
    }
    return !value->failed;
}

int operation_check_space(struct operation *operation)
{
    struct ec_space space = ec_space(operation->shard->ec);
    return space.data_pieces > 0 && space.free_bytes == 0 ? -ENOSPC : 0;
}

int operation_call(struct operation *operation, struct shard_call *call)
{
    return shard_call_send(call, operation->shard->rpc, operation->shard->view);
}
