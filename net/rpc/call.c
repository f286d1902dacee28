// What local and remote calls have in common.
#include "base/clock.h"
#include "base/memory.h"
#include "net/rpc/state.h"

struct rpc *rpc_create(const struct rpc_options *options)
{
    ASSERT(options->connect_timeout > 0);
    struct rpc *rpc = MEMORY_NEW(struct rpc);
    rpc->options = *options;
    rpc->limits = rpc_limits(options->memory_bytes);
    rpc->caller_pool.input_limit_bytes = rpc->limits.read_ahead_bytes;
    return rpc;
}

struct rpc *rpc_create_lane(const struct rpc *rpc, uint8_t lane)
{
    struct rpc *created = rpc_create(&rpc->options);
    created->lane = lane;
    return created;
}

void rpc_watch_failures(struct rpc *rpc, void (*notice)(void *context, uint32_t node),
                        void *context)
{
    rpc->notice_failure = notice;
    rpc->failure_context = context;
}

static bool is_within_limits(const struct rpc_call *call)
{
    const struct wire_writer *arguments = call->arguments;
    if (arguments != NULL && (arguments->failed || arguments->size > RPC_ARGUMENTS_MAX)) {
        return false;
    }
    return call->payload == NULL || call->payload->size <= RPC_PAYLOAD_MAX;
}

int rpc_call(struct rpc *rpc, struct rpc_call *call)
{
    call->results = wire_reader(NULL, 0);
    call->reply_payload = (struct payload){0};
    call->results_storage = (struct slice){0};
    if (!is_within_limits(call)) {
        return -EMSGSIZE;
    }

    uint64_t now = clock_now();
    uint64_t deadline = now + min_u64(call->timeout, NEVER - now);
    if (call->node == rpc->options.node) {
        return rpc_call_local(rpc, call, deadline);
    }
    int status = rpc_call_remote(rpc, call, deadline);
    if (rpc_is_transport_error(status) && status != -EBUSY && rpc->notice_failure != NULL) {
        rpc->notice_failure(rpc->failure_context, call->node);
    }
    return status;
}

void rpc_call_release(struct rpc_call *call)
{
    call->results = wire_reader(NULL, 0);
    payload_release(&call->reply_payload);
    slice_release(&call->results_storage);
}

void rpc_waiter_finish(struct rpc_waiter *waiter, int status, struct slice *results,
                       struct payload *payload)
{
    struct rpc_call *call = waiter->call;
    call->results_storage = *results;
    call->results = wire_reader(results->data, results->size);
    call->reply_payload = *payload;
    *results = (struct slice){0};
    *payload = (struct payload){0};

    waiter->status = status;
    waiter->is_done = true;
    waitlist_wake_one(&waiter->done);
}

bool rpc_waiter_wait(struct rpc_waiter *waiter, uint64_t deadline)
{
    if (!waiter->is_done) {
        waitlist_wait_until(&waiter->done, deadline);
    }
    return waiter->is_done;
}
