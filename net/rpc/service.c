// Admits requests to their service's budget, runs them, and delivers their replies.
#include "base/log.h"
#include "base/memory.h"
#include "net/rpc/state.h"

// A request, from its arrival to its reply.
struct job {
    struct list_link link; // waiting, or spare
    struct rpc *rpc;
    struct rpc_request request;
    struct slice arguments;
    struct slice results;
    uint16_t method;
    size_t cost_bytes;

    // The reply goes to one of these. A local caller that gives up leaves both NULL.
    struct connection *connection;
    struct rpc_waiter *local;
    uint64_t id;
};

void rpc_register(struct rpc *rpc, uint16_t method, rpc_handler handler, void *context)
{
    ASSERT(method < RPC_METHOD_LIMIT);
    rpc->methods[method].handler = handler;
    rpc->methods[method].context = context;
}

void rpc_set_measure(struct rpc *rpc, uint16_t method, rpc_measure measure)
{
    ASSERT(method < RPC_METHOD_LIMIT);
    rpc->methods[method].measure = measure;
}

void rpc_set_gate(struct rpc *rpc, rpc_gate admits, void *context)
{
    rpc->admits = admits;
    rpc->gate_context = context;
}

// Takes over `arguments`.
static struct job *job_create(struct rpc *rpc, uint32_t peer, uint16_t method,
                              struct slice arguments)
{
    struct list_link *spare = list_take_last(&rpc->spare_jobs);
    struct job *job =
        spare != NULL ? CONTAINER_OF(spare, struct job, link) : memory_allocate(sizeof *job);
    *job = (struct job){
        .rpc = rpc,
        .request = {.peer = peer, .arguments = wire_reader(arguments.data, arguments.size)},
        .arguments = arguments,
        .method = method,
    };
    return job;
}

static void send_reply(struct job *job, int status)
{
    struct rpc_request *request = &job->request;
    if (job->connection != NULL) {
        struct rpc_header header = {
            .kind = RPC_KIND_REPLY,
            .payload_is_checked = request->reply_payload_is_checked,
            .method = job->method,
            .status = status,
            .id = job->id,
        };
        rpc_message_send(job->connection, &header, &request->results, &request->reply_payload);
    } else if (job->local != NULL) {
        job->results.size = request->results.size;
        rpc_waiter_finish(job->local, status, &job->results, &request->reply_payload);
    }
}

static void job_finish(struct job *job, int status)
{
    send_reply(job, status);
    if (job->connection != NULL) {
        connection_release(job->connection);
    }
    slice_release(&job->arguments);
    slice_release(&job->results);
    payload_release(&job->request.payload);
    payload_release(&job->request.reply_payload);

    if (job->rpc->spare_jobs.count < job->rpc->limits.running) {
        list_append(&job->rpc->spare_jobs, &job->link);
    } else {
        free(job);
    }
}

// A caller that takes no replies is no longer read, but the requests that were read before then
// could still pile them up.
static bool has_backlog(const struct rpc *rpc, const struct connection *connection)
{
    size_t limit = rpc->limits.unsent_bytes;
    return rpc->caller_pool.queued_bytes > limit &&
           connection_queued_bytes(connection) > limit / max_u64(rpc->callers.count, 1);
}

static bool can_be_answered(const struct job *job)
{
    if (job->connection == NULL) {
        return job->local != NULL;
    }
    return !connection_is_broken(job->connection) && !has_backlog(job->rpc, job->connection);
}

static int call_handler(struct job *job)
{
    const struct rpc_method *method = &job->rpc->methods[job->method];
    struct rpc_request *request = &job->request;
    int status = method->handler(method->context, request);
    ASSERT(status <= 0);

    if (request->results.failed || request->reply_payload.size > RPC_PAYLOAD_MAX) {
        log_error("the reply of RPC method %u is too large to send", job->method);
        request->results.size = 0;
        payload_release(&request->reply_payload);
        return -EOVERFLOW;
    }
    // If a handler let these through from a call of its own, our caller would believe that this
    // request never ran.
    return status == -ENOTCONN || status == -EBUSY ? -ECONNRESET : status;
}

static struct rpc_budget *budget_of(const struct job *job)
{
    return &job->rpc->budgets[job->method / RPC_METHODS_PER_SERVICE];
}

static void run(void *argument);

static void start(struct rpc_budget *budget, struct job *job)
{
    budget->running++;
    fiber_spawn(run, job);
}

static void run(void *argument)
{
    struct job *job = argument;
    struct rpc_budget *budget = budget_of(job);

    // The pool hands back the buffer that was used last, and only its first bytes are ever touched.
    job->results = slice_allocate(RPC_ARGUMENTS_MAX);
    job->request.results = wire_writer(job->results.data, job->results.size);
    int status = can_be_answered(job) ? call_handler(job) : -EBUSY;

    budget->running--;
    budget->held_bytes -= job->cost_bytes;
    job_finish(job, status);
    if (!list_is_empty(&budget->waiting)) {
        start(budget, CONTAINER_OF(list_take_first(&budget->waiting), struct job, link));
    }
}

static void copy_if_small(struct slice *slice)
{
    if (slice->size > 0 && slice->size < CONNECTION_LARGE_BYTES) {
        struct slice copy = slice_copy(slice->data, slice->size);
        slice_release(slice);
        *slice = copy;
    }
}

// A small slice holds the whole buffer that it is part of, which the budget does not count.
static void enqueue(struct rpc_budget *budget, struct job *job)
{
    struct rpc_request *request = &job->request;
    copy_if_small(&job->arguments);
    request->arguments = wire_reader(job->arguments.data, job->arguments.size);
    if (job->connection != NULL && request->payload.size > 0) {
        struct slice payload = payload_flatten(&request->payload, 0, request->payload.size);
        payload_release(&request->payload);
        copy_if_small(&payload);
        payload_append(&request->payload, payload);
    }
    list_append(&budget->waiting, &job->link);
}

static size_t cost_of(const struct job *job)
{
    rpc_measure measure = job->rpc->methods[job->method].measure;
    size_t reply_bytes = measure != NULL ? measure(job->request.arguments) : 0;

    return sizeof *job + job->arguments.size + job->request.payload.size +
           min_u64(reply_bytes, RPC_PAYLOAD_MAX);
}

// Returns 0 if the job will run, or else the status that the caller must finish it with.
static int admit(struct job *job)
{
    if (job->rpc->admits != NULL && !job->rpc->admits(job->rpc->gate_context, job->request.peer)) {
        return -EKEYREVOKED;
    }
    if (job->method >= RPC_METHOD_LIMIT || job->rpc->methods[job->method].handler == NULL) {
        return -ENOSYS;
    }

    const struct rpc_limits *limits = &job->rpc->limits;
    size_t bytes_max = limits->service_bytes[job->method / RPC_METHODS_PER_SERVICE];
    struct rpc_budget *budget = budget_of(job);

    job->cost_bytes = cost_of(job);
    if (budget->running > 0 && (budget->held_bytes + job->cost_bytes > bytes_max ||
                                budget->waiting.count == limits->waiting)) {
        return -EBUSY;
    }
    budget->held_bytes += job->cost_bytes;
    if (budget->running < limits->running) {
        start(budget, job);
    } else {
        enqueue(budget, job);
    }
    return 0;
}

void rpc_serve_remote(struct rpc *rpc, struct connection *connection, uint32_t peer,
                      struct rpc_message *message)
{
    struct job *job = job_create(rpc, peer, message->header.method, message->head);
    job->request.payload = message->payload;
    job->id = message->header.id;
    job->connection = connection;
    connection_retain(connection);
    int status = admit(job);
    if (status != 0) {
        job_finish(job, status);
    }
}

int rpc_call_local(struct rpc *rpc, struct rpc_call *call, uint64_t deadline)
{
    struct slice arguments = {0};
    if (call->arguments != NULL && call->arguments->size > 0) {
        // Only buffers of a block or more are pooled.
        arguments = slice_allocate(max_u64(call->arguments->size, BLOCK_BYTES));
        arguments.size = call->arguments->size;
        memcpy(arguments.data, call->arguments->start, arguments.size);
    }
    struct job *job = job_create(rpc, rpc->options.node, call->method, arguments);
    if (call->payload != NULL) {
        payload_append_range(&job->request.payload, call->payload, 0, call->payload->size);
    }

    int status = admit(job);
    if (status != 0) {
        job_finish(job, status);
        return status;
    }
    struct rpc_waiter waiter = {.call = call};
    job->local = &waiter;
    if (!rpc_waiter_wait(&waiter, deadline)) {
        job->local = NULL;
        return -ETIMEDOUT;
    }
    return waiter.status;
}
