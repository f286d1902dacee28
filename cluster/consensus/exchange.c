// An exchange is one call. Request and reply alike hold a header and any number of messages, so a
// round of Raft costs one call for each voter. The reply's term, read after the request arrived, is
// what confirms a leader.
#include "cluster/consensus/private.h"
#include "cluster/encoding.h"

#define HEADER_BYTES 25

// A voter that does not answer gets only the newest messages.
#define OUTBOX_MESSAGES_MAX 16

static struct link *find_link(struct consensus *consensus, uint32_t node)
{
    for (uint32_t i = 0; i < consensus->link_count; i++) {
        if (consensus->links[i].node == node) {
            return &consensus->links[i];
        }
    }
    return NULL;
}

// Moves `messages` to `into`, behind a header.
static void wrap(const struct stored *stored, uint32_t peer, struct payload *messages,
                 struct payload *into)
{
    struct witness witness = witness_of(map_node(stored->map, peer));
    struct slice header = slice_allocate(HEADER_BYTES);
    struct wire_writer writer = wire_writer(header.data, header.size);
    wire_put_u64(&writer, stored->term);
    wire_put_u64(&writer, witness.state_id);
    wire_put_u64(&writer, witness.incarnation);
    wire_put_u8(&writer, witness.abstains);
    payload_append(into, header);
    if (messages->size > 0) {
        payload_append_range(into, messages, 0, messages->size);
    }
    payload_release(messages);
}

// Runs a request or reply through the engine, and returns the peer's term, or 0 for bad bytes. The
// witness comes first, so a voter that has lost its state finds out before it can vote.
static uint64_t unwrap(struct consensus *consensus, uint32_t peer, struct wire_reader *reader)
{
    uint64_t term = wire_get_u64(reader);
    struct witness witness;
    witness.state_id = wire_get_u64(reader);
    witness.incarnation = wire_get_u64(reader);
    witness.abstains = encoding_get_bool(reader);
    if (reader->failed) {
        return 0;
    }
    stored_hear_witness(consensus->stored, witness);
    if (consensus->stored->abstains) {
        engine_announce(consensus);
        return 0;
    }

    engine_hear_term(consensus, peer, term);
    while (reader->remaining > 0 && !reader->failed) {
        struct message message;
        if (message_decode(reader, &message)) {
            engine_receive(consensus, peer, &message);
        }
        map_free(message.snapshot);
    }
    return reader->failed ? 0 : term;
}

int consensus_serve(struct consensus *consensus, uint32_t peer, struct wire_reader *request,
                    struct payload *reply)
{
    if (find_link(consensus, peer) == NULL || consensus->cannot_save) {
        return -EAGAIN;
    }
    struct payload messages = {0};
    mutex_lock(&consensus->lock);
    consensus->caller = peer;
    consensus->caller_reply = &messages;
    bool understood = unwrap(consensus, peer, request) != 0;
    consensus->caller = 0;
    consensus->caller_reply = NULL;
    wrap(consensus->stored, peer, &messages, reply);
    mutex_unlock(&consensus->lock);
    return understood && !consensus->stored->abstains ? 0 : -EAGAIN;
}

static void exchange(struct link *link)
{
    struct consensus *consensus = link->consensus;
    struct peers *peers = consensus->options.peers;
    uint64_t timeout = consensus->options.periods.failure;
    uint64_t ticket = consensus->tickets;
    struct payload request = {0};
    struct slice reply;
    wrap(consensus->stored, link->node, &link->outbox, &request);
    int status = peers_call(peers, link->node, CLUSTER_METHOD_RAFT, &request, timeout, &reply);
    if (status == -ECONNRESET) {
        // Likely we dropped the connection ourselves, on news that the peer has restarted.
        slice_release(&reply);
        status = peers_call(peers, link->node, CLUSTER_METHOD_RAFT, &request, timeout, &reply);
    }
    payload_release(&request);

    if (status == 0) {
        struct wire_reader reader = wire_reader(reply.data, reply.size);
        mutex_lock(&consensus->lock);
        uint64_t term = unwrap(consensus, link->node, &reader);
        if (term == consensus->stored->term) {
            link->confirmed = ticket;
            waitlist_wake_all(&consensus->progress);
        }
        mutex_unlock(&consensus->lock);
    }
    slice_release(&reply);
}

static void run_link(void *argument)
{
    struct link *link = argument;
    while (!link->consensus->stored->abstains) {
        if (link->outbox.size > 0) {
            exchange(link);
        } else {
            waitlist_wait(&link->filled);
        }
    }
}

void exchange_start(struct consensus *consensus)
{
    const struct cluster_map *map = consensus->stored->map;
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (map->nodes[id - 1].voter && id != consensus->stored->node) {
            struct link *link = &consensus->links[consensus->link_count++];
            *link = (struct link){.consensus = consensus, .node = id};
            fiber_spawn(run_link, link);
        }
    }
}

void exchange_send(struct consensus *consensus, uint32_t node, struct slice message)
{
    if (node == consensus->caller) {
        payload_append(consensus->caller_reply, message);
        return;
    }
    struct link *link = find_link(consensus, node);
    ASSERT(link != NULL);
    if (link->outbox.count >= OUTBOX_MESSAGES_MAX ||
        HEADER_BYTES + link->outbox.size + message.size > RPC_PAYLOAD_MAX) {
        payload_release(&link->outbox);
    }
    payload_append(&link->outbox, message);
    waitlist_wake_one(&link->filled);
}

bool exchange_has_confirmed(const struct consensus *consensus, uint64_t ticket)
{
    uint32_t confirmations = 1;
    for (uint32_t i = 0; i < consensus->link_count; i++) {
        confirmations += consensus->links[i].confirmed >= ticket;
    }
    return 2 * confirmations > consensus->link_count + 1;
}
