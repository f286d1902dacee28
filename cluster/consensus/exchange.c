// An exchange is one call. Request and reply alike hold a header and any number of messages, so a
// round of Raft costs one call for each voter. The reply's term, read after the request arrived, is
// what confirms a leader.
#include "base/memory.h"
#include "cluster/consensus/private.h"
#include "cluster/encoding.h"

#define HEADER_BYTES 41

// A voter that does not answer gets only the newest messages.
#define OUTBOX_MESSAGES_MAX 16

static struct link *find_link(const struct consensus *consensus, uint32_t node)
{
    for (uint32_t i = 0; i < consensus->link_count; i++) {
        if (seat_node(consensus->links[i]->seat) == node) {
            return consensus->links[i];
        }
    }
    return NULL;
}

// Moves `messages` to `into`, behind a header.
static void wrap(const struct stored *stored, uint64_t peer, struct payload *messages,
                 struct payload *into)
{
    struct witness witness = witness_of(map_node(stored->map, seat_node(peer)), peer);
    struct slice header = slice_allocate(HEADER_BYTES);
    struct wire_writer writer = wire_writer(header.data, header.size);
    wire_put_u64(&writer, stored->seat);
    wire_put_u64(&writer, peer);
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

// Runs a request or reply, past its sender's seat, through the engine. Returns the peer's term, or
// 0 for bad bytes or a seat that this node does not hold. The witness comes first, so a voter that
// has lost its state finds out before it can vote.
static uint64_t unwrap(struct consensus *consensus, uint64_t peer, struct wire_reader *reader)
{
    uint64_t addressee = wire_get_u64(reader);
    uint64_t term = wire_get_u64(reader);
    struct witness witness;
    witness.state_id = wire_get_u64(reader);
    witness.incarnation = wire_get_u64(reader);
    witness.abstains = encoding_get_bool(reader);
    if (reader->failed || addressee == 0 || addressee != consensus->stored->seat) {
        return 0;
    }
    stored_hear_witness(consensus->stored, witness);
    if (consensus->stored->seat == 0) {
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

int consensus_serve(struct consensus *consensus, uint32_t node, struct wire_reader *request,
                    struct payload *reply)
{
    // A leader may be newer than every configuration that this voter has.
    uint64_t peer = wire_get_u64(request);
    if (seat_node(peer) != node || node == consensus->stored->node || node > MAP_NODES_MAX ||
        consensus->cannot_save) {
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
    return understood && consensus->stored->seat != 0 ? 0 : -EAGAIN;
}

static void exchange(struct link *link)
{
    struct consensus *consensus = link->consensus;
    struct peers *peers = consensus->options.peers;
    uint64_t timeout = consensus->options.periods.failure;
    uint64_t ticket = consensus->tickets;
    struct payload request = {0};
    struct slice reply;
    uint64_t peer = link->seat;
    wrap(consensus->stored, peer, &link->outbox, &request);
    int status = peers_call(peers, seat_node(peer), CLUSTER_METHOD_RAFT, &request, timeout, &reply);
    if (status == -ECONNRESET) {
        // Likely we dropped the connection ourselves, on news that the peer has restarted.
        slice_release(&reply);
        status = peers_call(peers, seat_node(peer), CLUSTER_METHOD_RAFT, &request, timeout, &reply);
    }
    payload_release(&request);

    struct wire_reader reader = wire_reader(reply.data, reply.size);
    if (status == 0 && wire_get_u64(&reader) == peer) {
        mutex_lock(&consensus->lock);
        uint64_t term = unwrap(consensus, peer, &reader);
        if (term == consensus->stored->term && link->seat == peer) {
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
    for (;;) {
        if (link->outbox.size > 0) {
            exchange(link);
        } else {
            waitlist_wait(&link->filled);
        }
    }
}

static struct link *link_to(struct consensus *consensus, uint64_t seat)
{
    struct link *link = find_link(consensus, seat_node(seat));
    if (link == NULL) {
        link = MEMORY_NEW(struct link);
        link->consensus = consensus;
        consensus->links =
            memory_grow(consensus->links, consensus->link_count, sizeof(struct link *));
        consensus->links[consensus->link_count++] = link;
        fiber_spawn(run_link, link);
    }
    if (link->seat != seat) {
        link->seat = seat;
        link->confirmed = 0;
        payload_release(&link->outbox);
    }
    return link;
}

void exchange_drop_unsent(struct consensus *consensus)
{
    for (uint32_t i = 0; i < consensus->link_count; i++) {
        payload_release(&consensus->links[i]->outbox);
    }
}

void exchange_send(struct consensus *consensus, uint64_t seat, struct slice message)
{
    if (seat == consensus->caller) {
        payload_append(consensus->caller_reply, message);
        return;
    }
    struct link *link = link_to(consensus, seat);
    if (link->outbox.count >= OUTBOX_MESSAGES_MAX ||
        HEADER_BYTES + link->outbox.size + message.size > RPC_PAYLOAD_MAX) {
        payload_release(&link->outbox);
    }
    payload_append(&link->outbox, message);
    waitlist_wake_one(&link->filled);
}

bool exchange_has_confirmed(const struct consensus *consensus, uint64_t ticket)
{
    uint32_t confirmations = seats_has(&consensus->raft, consensus->stored->seat);
    for (uint32_t i = 0; i < consensus->link_count; i++) {
        const struct link *link = consensus->links[i];
        confirmations += link->confirmed >= ticket && seats_has(&consensus->raft, link->seat);
    }
    return 2 * confirmations > consensus->raft.configuration.n;
}
