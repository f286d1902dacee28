// Accepts peers, and reads their requests.
#include "base/clock.h"
#include "base/log.h"
#include "net/address.h"
#include "net/rpc/state.h"

// Both live on the stack of the connection's fiber.
struct stranger {
    struct list_link link;
    struct stream *stream;
    uint64_t arrival;
    bool is_evicted;
};

struct caller {
    struct table_link link;
    struct connection *connection;
    bool is_replaced;
};

// When full, the oldest stranger gives way, so that silent streams cannot keep peers out. But it
// gets a fair time first, or no handshake would ever finish while a large cluster starts.
static bool make_room_for_stranger(struct rpc *rpc, uint64_t now)
{
    if (rpc->strangers.count < rpc->limits.strangers) {
        return true;
    }
    struct stranger *oldest = CONTAINER_OF(rpc->strangers.first, struct stranger, link);
    if (now - oldest->arrival < rpc->options.connect_timeout / 4) {
        return false;
    }
    list_remove(&rpc->strangers, &oldest->link);
    oldest->is_evicted = true;
    stream_shutdown(oldest->stream);
    return true;
}

static int authenticate(struct rpc *rpc, struct stream *stream, uint64_t deadline, uint32_t *node)
{
    struct stranger stranger = {.stream = stream, .arrival = clock_now()};
    if (!make_room_for_stranger(rpc, stranger.arrival)) {
        return -EBUSY;
    }
    list_append(&rpc->strangers, &stranger.link);
    const struct rpc_authenticator *authenticator = &rpc->options.authenticator;
    int status = authenticator->accept(authenticator->context, stream, node, deadline);
    if (stranger.is_evicted) {
        return -EBUSY;
    }
    list_remove(&rpc->strangers, &stranger.link);
    return status;
}

static int serve_requests(struct rpc *rpc, struct connection *connection, uint32_t peer)
{
    for (;;) {
        // A caller always reads its replies, so this cannot close a cycle of waits.
        int status = connection_wait_queued(connection, rpc->limits.queued_bytes, NEVER);
        if (status != 0) {
            return status;
        }
        struct rpc_message message;
        status = rpc_message_receive(connection, &message);
        if (status != 0) {
            return status;
        }

        if (message.header.kind == RPC_KIND_REQUEST) {
            rpc_serve_remote(rpc, connection, peer, &message);
            continue;
        }
        rpc_message_release(&message);
        if (message.header.kind != RPC_KIND_PING) {
            return -EPROTO;
        }
        rpc_message_send(connection, &message.header, NULL, NULL);
    }
}

// A core keeps one connection to us, so one that it had before is dead, even if we never heard.
static void serve_caller(struct rpc *rpc, struct connection *connection, struct rpc_hello hello)
{
    uint64_t key = (uint64_t)hello.node << 32 | hello.core;
    struct table_link *link = table_find(&rpc->callers, key);
    if (link != NULL) {
        struct caller *older = CONTAINER_OF(link, struct caller, link);
        table_remove(&rpc->callers, link);
        older->is_replaced = true;
        connection_shutdown(older->connection);
    }

    struct caller caller = {.connection = connection};
    table_insert(&rpc->callers, &caller.link, key);
    rpc_end_pause(rpc, hello.node);
    rpc_report_ending(hello.node, serve_requests(rpc, connection, hello.node));
    connection_shutdown(connection);
    if (!caller.is_replaced) {
        table_remove(&rpc->callers, &caller.link);
    }
}

static void accept_peer(void *context, struct stream *stream)
{
    struct rpc *rpc = context;
    uint64_t deadline = clock_now() + rpc->options.connect_timeout;
    uint32_t node = 0;
    int status = authenticate(rpc, stream, deadline, &node);
    if (status != 0) {
        log_debug("refused an RPC connection from %s: %s", net_address_text(stream->remote).text,
                  strerror(-status));
        stream_close(stream);
        return;
    }

    // We answer even a hello that we refuse, so that the caller can report why.
    struct connection *connection = connection_create(stream);
    connection_join(connection, &rpc->caller_pool);
    struct rpc_hello hello;
    status = rpc_hello_receive(connection, deadline, &hello);
    rpc_hello_send(connection, rpc->options.node, 0);
    if (status == 0 && hello.node == node) {
        serve_caller(rpc, connection, hello);
    }
    connection_release(connection);
}

int rpc_listen(struct rpc *rpc)
{
    return network_listen(rpc->options.network, rpc->options.address, accept_peer, rpc);
}
