// The inside of the consensus module.
//
//   engine.c     feeds events to the library, and carries out the updates that it returns
//   exchange.c   carries messages between voters, and counts who confirms the leader
//   consensus.c  the timer, and the calls of consensus.h
#pragma once

#include "base/sync.h"
#include "cluster/consensus/consensus.h"
#include "cluster/consensus/message.h"

// The way to one other voter, with one call in flight at a time.
struct link {
    struct consensus *consensus;
    uint32_t node;
    struct payload outbox; // one message in each slice
    struct waitlist filled;
    uint64_t confirmed; // the last ticket issued before a call that it answered in our term
};

struct consensus {
    struct consensus_options options;
    struct stored *stored;
    struct raft raft;

    // Held from an event until its updates are durable, so the library never has a write pending.
    struct mutex lock;
    bool cannot_save;
    // While a peer's request is served, messages for it go back in the reply.
    uint32_t caller;
    struct payload *caller_reply;

    struct link links[MAP_VOTERS_MAX];
    uint32_t link_count;
    uint64_t tickets;

    uint32_t leader;
    uint64_t reign;
    uint64_t last_led_at;
    uint64_t eager_until; // or 0
    uint64_t aside_until;
    bool round_is_urgent;
    struct waitlist timer;
    struct waitlist progress; // of commits, confirmations and the reign
};

// The engine's calls need the lock, and block while they save.
void engine_start(struct consensus *consensus);
void engine_timeout(struct consensus *consensus);
void engine_submit(struct consensus *consensus, struct slice change);
void engine_receive(struct consensus *consensus, uint32_t peer, struct message *message);
void engine_hear_term(struct consensus *consensus, uint32_t peer, uint64_t term);

// Tells the rest of the node where it now stands. It does not block.
void engine_announce(struct consensus *consensus);

void exchange_start(struct consensus *consensus);

// Takes over `message`. It may be lost, as Raft allows.
void exchange_send(struct consensus *consensus, uint32_t node, struct slice message);
bool exchange_has_confirmed(const struct consensus *consensus, uint64_t ticket);
