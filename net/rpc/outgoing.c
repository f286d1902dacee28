// Connects to peers, sends calls, and matches replies to them.
//
// A link is one attempt to connect, and the connection that comes of it. Its fiber opens it and
// then reads its replies. Calls wait in their own fibers until the link is open and has room, so a
// call that gives up before then leaves nothing behind that could still be sent.
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "net/rpc/state.h"

// The pause after a failed attempt doubles from the first to the second.
#define PAUSE_MIN (10 * MILLISECOND)
#define PAUSE_MAX (250 * MILLISECOND)

struct peer {
    struct table_link entry;
    uint32_t node;
    struct link *link; // NULL between attempts
    uint64_t pause;
    uint64_t paused_until;
    int last_failure; // so that each cause is logged once
};

enum link_state {
    LINK_OPENING,
    LINK_OPEN,
    LINK_CLOSED,
};

struct link {
    struct rpc *rpc;
    struct peer *peer;
    size_t references;
    enum link_state state;
    struct waitlist changed;
    struct connection *connection; // once it is authenticated
    struct table calls_by_id;
    struct list calls;
    bool is_probing;
};

// Lives on the caller's stack, and is in its link's lists until it is done.
struct sent_call {
    struct table_link by_id;
    struct list_link in_order;
    struct rpc_waiter waiter;
};

static void link_release(struct link *link)
{
    link->references--;
    if (link->references == 0) {
        if (link->connection != NULL) {
            connection_release(link->connection);
        }
        table_destroy(&link->calls_by_id);
        free(link);
    }
}

static void forget_call(struct link *link, struct sent_call *sent)
{
    table_remove(&link->calls_by_id, &sent->by_id);
    list_remove(&link->calls, &sent->in_order);
}

static void link_close(struct link *link)
{
    if (link->state == LINK_CLOSED) {
        return;
    }
    link->state = LINK_CLOSED;
    link->peer->link = NULL;
    waitlist_wake_all(&link->changed);
    if (link->connection != NULL) {
        connection_shutdown(link->connection);
    }
    while (!list_is_empty(&link->calls)) {
        struct sent_call *sent = CONTAINER_OF(link->calls.first, struct sent_call, in_order);
        forget_call(link, sent);
        rpc_waiter_finish(&sent->waiter, -ECONNRESET, &(struct slice){0}, &(struct payload){0});
    }
}

// ---- The link's fiber

static int link_open(struct link *link)
{
    const struct rpc_options *options = &link->rpc->options;
    uint32_t node = link->peer->node;
    uint64_t deadline = clock_now() + options->connect_timeout;

    struct net_address address;
    if (!options->resolve(options->resolve_context, node, &address)) {
        return -EADDRNOTAVAIL;
    }
    struct stream *stream;
    int status = network_connect(options->network, address, deadline, &stream);
    if (status != 0) {
        return status;
    }
    status = options->authenticator.connect(options->authenticator.context, stream, node, deadline);
    if (status != 0 || link->state == LINK_CLOSED) {
        // An abandoned link sends no hello, which would displace its successor.
        stream_close(stream);
        return status;
    }

    link->connection = connection_create(stream);
    rpc_hello_send(link->connection, options->node, link->rpc->lane);
    struct rpc_hello hello;
    status = rpc_hello_receive(link->connection, deadline, &hello);
    return status == 0 && hello.node != node ? -EACCES : status;
}

static void pause_after_failure(struct peer *peer, int status)
{
    peer->pause = min_u64(max_u64(2 * peer->pause, PAUSE_MIN), PAUSE_MAX);
    peer->paused_until = clock_now() + peer->pause;
    if (status == peer->last_failure) {
        return;
    }
    peer->last_failure = status;

    if (status == -EKEYREJECTED) {
        log_warning("cannot connect to node %u: our authority did not certify it", peer->node);
    } else if (status == -EACCES) {
        log_warning("cannot connect to node %u: its address answers as another node or cluster",
                    peer->node);
    } else if (status == -EPROTONOSUPPORT) {
        log_warning("cannot connect to node %u: its release shares no RPC version with ours",
                    peer->node);
    } else {
        log_debug("cannot connect to node %u: %s", peer->node, strerror(-status));
    }
}

static int read_replies(struct link *link)
{
    for (;;) {
        struct rpc_message message;
        int status = rpc_message_receive(link->connection, &message);
        if (status != 0) {
            return status;
        }
        // The reply to a call that timed out finds nobody.
        struct table_link *entry = table_find(&link->calls_by_id, message.header.id);
        if (entry != NULL && message.header.kind == RPC_KIND_REPLY) {
            struct sent_call *sent = CONTAINER_OF(entry, struct sent_call, by_id);
            forget_call(link, sent);
            rpc_waiter_finish(&sent->waiter, message.header.status, &message.head,
                              &message.payload);
            continue;
        }
        rpc_message_release(&message);
        if (message.header.kind != RPC_KIND_REPLY && message.header.kind != RPC_KIND_PING) {
            return -EPROTO;
        }
    }
}

static void link_run(void *argument)
{
    struct link *link = argument;
    struct peer *peer = link->peer;
    int status = link_open(link);
    if (link->state == LINK_OPENING && status != 0) {
        pause_after_failure(peer, status);
    } else if (link->state == LINK_OPENING) {
        peer->pause = 0;
        peer->last_failure = 0;
        link->state = LINK_OPEN;
        waitlist_wake_all(&link->changed);
        rpc_report_ending(peer->node, read_replies(link));
    }
    link_close(link);
    link_release(link);
}

// Silence may only mean a slow handler, and other calls must not be failed for that. So the peer's
// reader is asked for a sign of life first.
static void link_probe(void *argument)
{
    struct link *link = argument;
    if (link->state == LINK_OPEN) {
        uint64_t received_bytes = connection_received_bytes(link->connection);
        rpc_message_send(link->connection, &(struct rpc_header){.kind = RPC_KIND_PING}, NULL, NULL);
        waitlist_wait_until(&link->changed, clock_now() + link->rpc->options.connect_timeout);
        if (connection_received_bytes(link->connection) == received_bytes) {
            link_close(link);
        }
    }
    link->is_probing = false;
    link_release(link);
}

// ---- Calls

static struct peer *find_peer(struct rpc *rpc, uint32_t node)
{
    struct table_link *entry = table_find(&rpc->peers, node);
    return entry != NULL ? CONTAINER_OF(entry, struct peer, entry) : NULL;
}

// Returns a reference to the node's link, or NULL during a pause.
static struct link *link_acquire(struct rpc *rpc, uint32_t node)
{
    struct peer *peer = find_peer(rpc, node);
    if (peer == NULL) {
        peer = MEMORY_NEW(struct peer);
        peer->node = node;
        table_insert(&rpc->peers, &peer->entry, node);
    }
    if (peer->link == NULL) {
        if (clock_now() < peer->paused_until) {
            return NULL;
        }
        peer->link = MEMORY_NEW(struct link);
        *peer->link = (struct link){.rpc = rpc, .peer = peer, .references = 1};
        fiber_spawn(link_run, peer->link);
    }
    peer->link->references++;
    return peer->link;
}

static void probe_if_silent(struct link *link, uint64_t received_bytes)
{
    if (link->state == LINK_OPEN && !link->is_probing &&
        connection_received_bytes(link->connection) == received_bytes) {
        link->is_probing = true;
        link->references++;
        fiber_spawn(link_probe, link);
    }
}

static int send_and_wait(struct link *link, struct rpc_call *call, uint64_t deadline)
{
    struct rpc_header header = {
        .kind = RPC_KIND_REQUEST,
        .payload_is_checked = call->payload_is_checked,
        .method = call->method,
        .id = ++link->rpc->last_call_id,
    };
    rpc_message_send(link->connection, &header, call->arguments, call->payload);

    struct sent_call sent = {.waiter = {.call = call}};
    table_insert(&link->calls_by_id, &sent.by_id, header.id);
    list_append(&link->calls, &sent.in_order);
    if (!rpc_waiter_wait(&sent.waiter, deadline)) {
        forget_call(link, &sent);
        return -ETIMEDOUT;
    }
    return sent.waiter.status;
}

static int call_on_link(struct link *link, struct rpc_call *call, uint64_t deadline)
{
    bool has_waited = link->state == LINK_OPENING ||
                      connection_queued_bytes(link->connection) > link->rpc->limits.queued_bytes;
    if (link->state == LINK_OPENING) {
        waitlist_wait_until(&link->changed, deadline);
    }
    if (link->state != LINK_OPEN) {
        return -ENOTCONN;
    }

    uint64_t received_bytes = connection_received_bytes(link->connection);
    if (connection_wait_queued(link->connection, link->rpc->limits.queued_bytes, deadline) != 0) {
        probe_if_silent(link, received_bytes);
        return -ENOTCONN;
    }
    if (has_waited && clock_now() >= deadline) {
        return -ENOTCONN;
    }
    int status = send_and_wait(link, call, deadline);
    probe_if_silent(link, received_bytes);
    return status;
}

int rpc_call_remote(struct rpc *rpc, struct rpc_call *call, uint64_t deadline)
{
    struct link *link = link_acquire(rpc, call->node);
    if (link == NULL) {
        return -ENOTCONN;
    }
    int status = call_on_link(link, call, deadline);
    link_release(link);
    return status;
}

void rpc_end_pause(struct rpc *rpc, uint32_t node)
{
    struct peer *peer = find_peer(rpc, node);
    if (peer != NULL) {
        peer->pause = 0;
        peer->paused_until = 0;
    }
}

void rpc_disconnect(struct rpc *rpc, uint32_t node)
{
    struct peer *peer = find_peer(rpc, node);
    if (peer != NULL && peer->link != NULL) {
        link_close(peer->link);
    }
    rpc_end_pause(rpc, node);
}
