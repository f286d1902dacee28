// What the parts of RPC share: outgoing.c makes calls, incoming.c accepts peers, and service.c
// admits and runs requests from both.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "net/rpc.h"
#include "net/rpc/limits.h"
#include "net/rpc/message.h"

struct rpc_method {
    rpc_handler handler;
    void *context;
    rpc_measure measure; // may be NULL
};

struct rpc_budget {
    size_t running;
    struct list waiting;
    size_t held_bytes;
};

struct rpc {
    struct rpc_options options;
    struct rpc_limits limits;
    uint8_t lane;
    void (*notice_failure)(void *context, uint32_t node); // may be NULL
    void *failure_context;

    struct table peers; // by node
    uint64_t last_call_id;

    struct list strangers; // streams that are not authenticated yet, oldest first
    struct table callers;  // by node and core
    struct connection_pool caller_pool;

    rpc_gate admits; // or NULL
    void *gate_context;
    struct rpc_method methods[RPC_METHOD_LIMIT];
    struct rpc_budget budgets[RPC_SERVICE_COUNT];
    struct list spare_jobs;
};

// A call that waits for its outcome. It lives on the caller's stack.
struct rpc_waiter {
    struct rpc_call *call;
    bool is_done;
    int status;
    struct waitlist done;
};

// Moves the results and the payload into the call, and wakes the caller.
void rpc_waiter_finish(struct rpc_waiter *waiter, int status, struct slice *results,
                       struct payload *payload);

// Returns whether the call finished by the deadline.
bool rpc_waiter_wait(struct rpc_waiter *waiter, uint64_t deadline);

// Takes over a request, and sees that it is answered on `connection`. Never blocks.
void rpc_serve_remote(struct rpc *rpc, struct connection *connection, uint32_t peer,
                      struct rpc_message *message);

int rpc_call_local(struct rpc *rpc, struct rpc_call *call, uint64_t deadline);
int rpc_call_remote(struct rpc *rpc, struct rpc_call *call, uint64_t deadline);

// Lets the next call to a node try to connect at once.
void rpc_end_pause(struct rpc *rpc, uint32_t node);
