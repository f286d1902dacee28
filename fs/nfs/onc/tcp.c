// A connection's reader takes all that a call needs before it starts the call's fiber: memory for
// the record, then for the reply, then a place among the running calls. The order is fixed and a
// running call takes nothing more, so waits form no cycle. While the reader waits it does not read,
// and TCP pushes back on the client.
#include "fs/nfs/onc/tcp.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "fs/nfs/onc/budget.h"
#include "net/connection.h"

#define MARK_BYTES 4
#define LAST_FRAGMENT 0x80000000U

// Two parts of the memory are for large records, two for large replies, and three for what each
// call and connection holds: a stack, a small record or reply, and what has been read ahead.
#define MEMORY_PARTS 7
#define LARGE_PARTS 2
#define LARGE_BYTES_MIN (4 * MIB) // onc_share_take() grants at most half at once
#define LARGE_BYTES_MAX (256 * MIB)
#define LARGE_BYTES_PER_CONNECTION (32 * MIB)
#define LARGE_TO_READ_AHEAD 8
#define LARGE_BYTES_PER_CALL (64 * KIB)
#define CALLS_MAX 1024 // and as many connections
#define CALLS_PER_CONNECTION 256
#define CLIENTS_PER_STRANGER 8
#define STRANGERS_MAX 32

// What a stream holds back is outside the budgets, so only one connection in so many may have that.
#define CONNECTIONS_PER_BUFFERED 16

// Small records and replies are bounded by their number, and never wait behind large ones.
#define SMALL_RECORD_BYTES (8 * KIB)

#define WATCH_INTERVAL (50 * MILLISECOND)

#define PULSE_INTERVAL SECOND
// The kernel makes connections for a process that stands still, and their calls are as old as any.
// So new ones are closed too, for a count of pulses, which a second pause cannot use up.
#define PULSES_TO_EMPTY_BACKLOG 3

struct peer_group {
    struct list active; // the longest quiet first
    size_t count;       // with those that were displaced, and have not ended yet
    size_t limit;
};

struct onc_tcp {
    const struct onc_service *service;
    struct onc_budget calls;
    struct onc_budget records;
    struct onc_budget replies;
    struct peer_group clients;
    struct peer_group strangers;
    struct connection_pool pool;
    struct list idle_jobs;
    struct list receiving; // of struct reception, the oldest first
    struct fiber_group watchdog;

    uint64_t last_pulse;
    uint64_t standstills;
    uint32_t pulses_until_open;
    struct fiber_group pulse;
    struct event ending;
};

// Lives on its reader's stack.
struct peer {
    struct onc_tcp *tcp;
    struct connection *connection;
    struct peer_group *group;
    struct list_link link;
    bool displaced;
    uint64_t standstills; // the core's, when the connection arrived

    struct onc_share calls;
    struct onc_share records;
    struct onc_share replies;

    struct list unsent;  // of the jobs whose replies are queued, in that order
    uint64_t sent_bytes; // all that was ever queued
    struct fiber_group drainer;
};

// A read of a large record, which ties up memory until it ends.
struct reception {
    struct list_link link;
    struct peer *peer;
    uint64_t contended_deadline;
};

struct job {
    struct list_link link;
    struct peer *peer;
    struct onc_call call;
    struct slice record;
    size_t record_charge;
    size_t reply_charge;
    uint64_t reply_end;          // the peer's `sent_bytes`, once the reply was queued
    uint64_t contended_patience; // for the reply to be taken
};

struct onc_limits onc_limits(uint64_t memory_bytes)
{
    uint64_t share = (memory_bytes != 0 ? memory_bytes : UINT64_MAX) / MEMORY_PARTS * LARGE_PARTS;
    size_t large_bytes = clamp_u64(share, LARGE_BYTES_MIN, LARGE_BYTES_MAX);
    size_t calls = min_u64(large_bytes / LARGE_BYTES_PER_CALL, CALLS_MAX);

    return (struct onc_limits){
        .calls = calls,
        .large_bytes = large_bytes,
        .read_ahead_bytes = large_bytes / LARGE_TO_READ_AHEAD,
        .client_connections = calls,
        .stranger_connections = min_u64(calls / CLIENTS_PER_STRANGER, STRANGERS_MAX),
    };
}

// For a peer that began to wait for its memory at `since`, and has it now.
static uint64_t contended_patience(uint64_t since)
{
    uint64_t waited = clock_now() - since;
    return ONC_CONTENDED_STALL_TIMEOUT -
           min_u64(waited, ONC_CONTENDED_STALL_TIMEOUT - ONC_CONTENDED_GRACE);
}

static void drop(struct peer *peer)
{
    connection_shutdown(peer->connection);
    onc_share_cancel(&peer->records);
    onc_share_cancel(&peer->replies);
    onc_share_cancel(&peer->calls);
}

// ---- Standing still

static void drop_all(struct peer_group *group)
{
    LIST_FOR_EACH (link, &group->active) {
        drop(CONTAINER_OF(link, struct peer, link));
    }
}

// Any fiber may be the first to run after a pause, so each calls this before it acts.
static void notice_standstill(struct onc_tcp *tcp)
{
    uint64_t now = clock_now();

    if (now - tcp->last_pulse > ONC_STANDSTILL_MAX) {
        log_warning("NFS: closing all connections, since this core stood still for %u s",
                    (unsigned)((now - tcp->last_pulse) / SECOND));
        tcp->last_pulse = now;
        tcp->standstills++;
        tcp->pulses_until_open = PULSES_TO_EMPTY_BACKLOG;
        drop_all(&tcp->clients);
        drop_all(&tcp->strangers);
    }
}

static void keep_pulse(void *argument)
{
    struct onc_tcp *tcp = argument;

    while (!event_wait_until(&tcp->ending, clock_now() + PULSE_INTERVAL)) {
        uint64_t now = clock_now(); // first, so that no pause falls between the check and this
        notice_standstill(tcp);
        tcp->last_pulse = max_u64(tcp->last_pulse, now);
        if (tcp->pulses_until_open > 0) {
            tcp->pulses_until_open--;
        }
    }
}

// ---- Replies

static struct job *first_unsent(const struct peer *peer)
{
    return list_is_empty(&peer->unsent) ? NULL : CONTAINER_OF(peer->unsent.first, struct job, link);
}

// Ends the calls whose replies have left. Returns whether there were any.
static bool settle(struct peer *peer)
{
    size_t queued =
        connection_is_broken(peer->connection) ? 0 : connection_queued_bytes(peer->connection);
    size_t count = peer->unsent.count;
    struct job *job = NULL;

    while ((job = first_unsent(peer)) != NULL && job->reply_end <= peer->sent_bytes - queued) {
        list_remove(&peer->unsent, &job->link);
        onc_share_return(&peer->replies, job->reply_charge);
        onc_share_return(&peer->calls, 1);
        list_append(&peer->tcp->idle_jobs, &job->link);
    }
    return peer->unsent.count < count;
}

static uint64_t reply_patience(const struct peer *peer)
{
    const struct onc_tcp *tcp = peer->tcp;
    bool contended = onc_budget_is_exhausted(&tcp->replies) || onc_budget_is_exhausted(&tcp->calls);
    return contended ? first_unsent(peer)->contended_patience : ONC_STALL_TIMEOUT;
}

// Runs while replies are queued, and drops a peer that does not take them.
static void drain(void *argument)
{
    struct peer *peer = argument;
    uint64_t last_progress = clock_now();

    for (;;) {
        bool progressed = settle(peer);
        if (list_is_empty(&peer->unsent)) {
            return;
        }
        uint64_t now = clock_now();
        last_progress = progressed ? now : last_progress;
        if (now - last_progress >= reply_patience(peer)) {
            drop(peer);
        } else {
            size_t queued = connection_queued_bytes(peer->connection);
            connection_wait_queued(peer->connection, queued - 1, now + WATCH_INTERVAL);
        }
    }
}

static void send_reply(struct peer *peer, const struct onc_call *call)
{
    static const uint8_t zeros[XDR_UNIT];
    size_t padding = xdr_padding(call->tail.size);
    size_t size = call->results.size + call->tail.size + padding;
    size_t head_bytes = MARK_BYTES + call->results.size;
    struct wire_writer head =
        wire_writer(connection_reserve(peer->connection, head_bytes), head_bytes);

    wire_put_be32(&head, LAST_FRAGMENT | size);
    wire_put_bytes(&head, call->results.start, call->results.size);
    if (call->tail.size > 0) {
        connection_send_payload(peer->connection, &call->tail);
    }
    if (padding > 0) {
        connection_send_bytes(peer->connection, zeros, padding);
    }
    peer->sent_bytes += MARK_BYTES + size;
}

// ---- Calls

static struct job *job_create(struct peer *peer)
{
    struct list_link *link = list_take_last(&peer->tcp->idle_jobs);
    struct job *job = link != NULL ? CONTAINER_OF(link, struct job, link) : MEMORY_NEW(struct job);
    const struct stream *stream = connection_stream(peer->connection);

    *job = (struct job){
        .peer = peer,
        .call = {.service = peer->tcp->service, .local = stream->local, .remote = stream->remote},
    };
    job->call.remote_user = stream->remote_user;
    return job;
}

static void job_release_record(struct job *job)
{
    slice_release(&job->record);
    slice_release(&job->call.bulk);
    onc_share_return(&job->peer->records, job->record_charge);
}

static void job_run(void *argument)
{
    struct job *job = argument;
    struct peer *peer = job->peer;
    struct onc_call *call = &job->call;
    uint8_t reply[ONC_REPLY_BYTES];

    notice_standstill(peer->tcp);
    if (peer->standstills == peer->tcp->standstills && onc_answer(call, reply)) {
        send_reply(peer, call);
    }
    ASSERT(call->tail.size <= call->needs.tail_bytes);
    onc_share_return(&peer->replies, call->needs.tail_bytes - call->tail.size);
    job->reply_charge = call->tail.size;
    job->reply_end = peer->sent_bytes;
    payload_release(&call->tail);
    job_release_record(job);

    list_append(&peer->unsent, &job->link);
    if (peer->drainer.running == 0) {
        fiber_group_spawn(&peer->drainer, drain, peer);
    }
}

// ---- Records

// Runs while large records arrive, and drops the slow senders if others wait for memory.
static void watch_receptions(void *argument)
{
    struct onc_tcp *tcp = argument;

    while (!list_is_empty(&tcp->receiving)) {
        if (onc_budget_is_exhausted(&tcp->records)) {
            LIST_FOR_EACH (link, &tcp->receiving) {
                const struct reception *reception = CONTAINER_OF(link, struct reception, link);
                if (clock_now() >= reception->contended_deadline) {
                    drop(reception->peer);
                }
            }
        }
        fiber_sleep(WATCH_INTERVAL);
    }
}

static int peek_mark(struct connection *connection, uint64_t deadline, size_t *size, bool *last)
{
    struct wire_reader bytes;
    int result = connection_peek(connection, MARK_BYTES, deadline, &bytes);
    if (result < 0) {
        return result;
    }
    uint32_t mark = wire_get_be32(&bytes);
    *size = mark & ~LAST_FRAGMENT;
    *last = (mark & LAST_FRAGMENT) != 0;
    return *size <= ONC_RECORD_MAX ? 0 : -EMSGSIZE;
}

// Where the arguments of a decoded call end, and its bulk data begins.
static size_t arguments_end(const struct onc_call *call, size_t record_bytes)
{
    if (call->needs.bulk_offset == 0) {
        return record_bytes;
    }
    return min_u64(call->header_bytes + call->needs.bulk_offset, record_bytes);
}

// The usual case. Bulk data is read apart from what precedes it, and so arrives block-aligned.
static int read_whole_record(struct job *job, size_t size, uint64_t deadline)
{
    struct connection *connection = job->peer->connection;
    size_t prefix_bytes = min_u64(size, ONC_PREFIX_BYTES);
    struct wire_reader bytes;

    int result = connection_peek(connection, MARK_BYTES + prefix_bytes, deadline, &bytes);
    if (result < 0) {
        return result;
    }
    if (!onc_decode(&job->call, wire_reader(bytes.next + MARK_BYTES, prefix_bytes))) {
        return -EPROTO;
    }
    connection_consume(connection, MARK_BYTES);

    size_t end = arguments_end(&job->call, size);
    result = connection_read(connection, end, deadline, &job->record);
    if (result == 0 && end < size) {
        result = connection_read(connection, size - end, deadline, &job->call.bulk);
    }
    return result;
}

// Copies one fragment to the end of `record`.
static int append_fragment(struct connection *connection, struct wire_writer *record,
                           uint64_t deadline, bool *last)
{
    size_t size = 0;
    int result = peek_mark(connection, deadline, &size, last);
    if (result < 0) {
        return result;
    }
    if (size > record->capacity - record->size) {
        return -EMSGSIZE;
    }
    connection_consume(connection, MARK_BYTES);

    while (size > 0) {
        struct wire_reader bytes;
        result = connection_peek(connection, 1, deadline, &bytes);
        if (result < 0) {
            return result;
        }
        size_t part = min_u64(size, bytes.remaining);
        wire_put_bytes(record, bytes.next, part);
        connection_consume(connection, part);
        size -= part;
    }
    // Fragments may be empty, and arrive without end.
    return clock_now() < deadline ? 0 : -ETIMEDOUT;
}

static int read_fragments(struct job *job, uint64_t deadline)
{
    job->record = slice_allocate(ONC_RECORD_MAX);
    struct wire_writer record = wire_writer(job->record.data, job->record.size);

    for (bool last = false; !last;) {
        int result = append_fragment(job->peer->connection, &record, deadline, &last);
        if (result < 0) {
            return result;
        }
    }
    if (!onc_decode(&job->call, wire_reader(record.start, record.size))) {
        return -EPROTO;
    }
    size_t end = arguments_end(&job->call, record.size);
    job->call.bulk = slice_share(job->record, end, record.size - end);
    job->record.size = end;
    return 0;
}

// A record in fragments does not tell its size, so it is charged the most that it can hold.
static int read_large_record(struct job *job, size_t size, bool whole)
{
    struct peer *peer = job->peer;
    struct onc_tcp *tcp = peer->tcp;
    size_t charge = whole ? size : ONC_RECORD_MAX;
    uint64_t arrival = clock_now();

    if (!onc_share_take(&peer->records, charge)) {
        return -ECONNRESET;
    }
    job->record_charge = charge;

    struct reception reception = {
        .peer = peer,
        .contended_deadline = clock_now() + contended_patience(arrival),
    };
    uint64_t deadline = clock_now() + ONC_STALL_TIMEOUT;
    list_append(&tcp->receiving, &reception.link);
    if (tcp->watchdog.running == 0) {
        fiber_group_spawn(&tcp->watchdog, watch_receptions, tcp);
    }
    int result = whole ? read_whole_record(job, size, deadline) : read_fragments(job, deadline);
    list_remove(&tcp->receiving, &reception.link);
    return result;
}

static int take_room_to_run(struct job *job)
{
    struct peer *peer = job->peer;
    uint64_t arrival = clock_now();

    if (!onc_share_take(&peer->replies, job->call.needs.tail_bytes)) {
        return -ECONNRESET;
    }
    if (!onc_share_take(&peer->calls, 1)) {
        onc_share_return(&peer->replies, job->call.needs.tail_bytes);
        return -ECONNRESET;
    }
    job->contended_patience = contended_patience(arrival);
    return 0;
}

static int start_next_call(struct peer *peer)
{
    size_t size = 0;
    bool whole = false;

    int result = peek_mark(peer->connection, NEVER, &size, &whole);
    if (result < 0) {
        return result;
    }

    struct job *job = job_create(peer);
    if (whole && size <= SMALL_RECORD_BYTES) {
        result = read_whole_record(job, size, clock_now() + ONC_STALL_TIMEOUT);
    } else {
        result = read_large_record(job, size, whole);
    }
    if (result == 0) {
        result = take_room_to_run(job);
    }
    if (result < 0) {
        job_release_record(job);
        list_append(&peer->tcp->idle_jobs, &job->link);
        return result;
    }
    job->call.arguments = wire_reader(job->record.data, job->record.size);
    wire_take(&job->call.arguments, job->call.header_bytes);
    fiber_spawn(job_run, job);
    return 0;
}

// ---- Connections

static bool make_room(struct peer_group *group)
{
    // Displaced connections linger while their calls wait for the cluster.
    if (group->count >= 2 * group->limit) {
        return false;
    }
    if (group->active.count >= group->limit) {
        struct peer *quietest = CONTAINER_OF(list_take_first(&group->active), struct peer, link);
        quietest->displaced = true;
        drop(quietest);
    }
    return true;
}

static void serve_calls(struct peer *peer)
{
    struct list *active = &peer->group->active;
    int result = 0;

    list_append(active, &peer->link);
    while ((result = start_next_call(peer)) == 0 && !peer->displaced) {
        list_remove(active, &peer->link);
        list_append(active, &peer->link);
    }
    // A peer that has only stopped sending still gets its replies.
    if (result != -EPIPE) {
        connection_shutdown(peer->connection);
    }
    onc_share_wait_empty(&peer->calls);
    fiber_group_wait(&peer->drainer);
    connection_flush(peer->connection); // while the peer still counts, and can be displaced
    if (!peer->displaced) {
        list_remove(active, &peer->link);
    }
}

void onc_tcp_serve(void *context, struct stream *stream)
{
    struct onc_tcp *tcp = context;
    bool stranger = !tcp->service->knows(tcp->service->context, stream->remote.ip);
    struct peer_group *group = stranger ? &tcp->strangers : &tcp->clients;

    notice_standstill(tcp);
    if (tcp->pulses_until_open > 0 || !make_room(group)) {
        stream_close(stream);
        return;
    }
    struct peer peer = {
        .tcp = tcp,
        .connection = connection_create(stream),
        .group = group,
        .standstills = tcp->standstills,
        .calls = {.budget = &tcp->calls, .one_at_a_time = stranger},
        .records = {.budget = &tcp->records, .one_at_a_time = stranger},
        .replies = {.budget = &tcp->replies, .one_at_a_time = stranger},
    };
    stream->holds_nothing = group->count >= group->limit / CONNECTIONS_PER_BUFFERED;
    connection_join(peer.connection, &tcp->pool);
    group->count++;
    serve_calls(&peer);
    group->count--;
    connection_release(peer.connection);
}

struct onc_tcp *onc_tcp_create(const struct onc_service *service, struct onc_limits limits)
{
    struct onc_tcp *tcp = MEMORY_NEW(struct onc_tcp);

    tcp->service = service;
    tcp->calls = onc_budget(limits.calls, CALLS_PER_CONNECTION);
    tcp->records = onc_budget(limits.large_bytes, LARGE_BYTES_PER_CONNECTION);
    tcp->replies = onc_budget(limits.large_bytes, LARGE_BYTES_PER_CONNECTION);
    tcp->clients.limit = limits.client_connections;
    tcp->strangers.limit = limits.stranger_connections;
    tcp->pool.input_limit_bytes = limits.read_ahead_bytes;
    tcp->last_pulse = clock_now();
    fiber_group_spawn(&tcp->pulse, keep_pulse, tcp);
    return tcp;
}

void onc_tcp_destroy(struct onc_tcp *tcp)
{
    ASSERT(tcp->clients.count == 0 && tcp->strangers.count == 0);
    event_raise(&tcp->ending);
    fiber_group_wait(&tcp->pulse);
    fiber_group_wait(&tcp->watchdog);
    LIST_FOR_EACH_SAFE (link, &tcp->idle_jobs) {
        free(CONTAINER_OF(link, struct job, link));
    }
    free(tcp);
}
