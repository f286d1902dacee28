// The inside of the consensus module.
//
//   engine.c     feeds events to the library, and carries out the updates that it returns
//   inbox.c      decides what of a peer's messages the library sees
//   seats.c      the map's voters as the library's configurations
//   exchange.c   carries messages between voters, and counts who confirms the leader
//   consensus.c  the timer, and the calls of consensus.h
#pragma once

#include "base/sync.h"
#include "cluster/consensus/consensus.h"
#include "cluster/consensus/message.h"

// The way to one other voter, with one call in flight at a time.
struct link {
    struct consensus *consensus;
    uint64_t seat;         // the last that its node was sent a message for
    struct payload outbox; // one message in each slice
    struct waitlist filled;
    uint64_t confirmed; // the last ticket issued before a call that it answered in our term
};

struct consensus {
    struct consensus_options options;
    struct stored *stored;
    struct raft raft;
    bool raft_is_open;
    uint64_t saved_seat;
    struct raft_buffer
        voters_change; // the map's change for the configuration that is being stepped

    // Held from an event until its updates are durable, so the library never has a write pending.
    struct mutex lock;
    bool cannot_save;
    // While a peer's request is served, messages for it go back in the reply.
    uint64_t caller;
    struct payload *caller_reply;

    struct link **links; // one for each node that was ever written to
    uint32_t link_count;
    uint64_t tickets;

    uint32_t leader;
    uint64_t reign;
    uint64_t last_led_at;
    uint64_t eager_until; // or 0
    uint64_t stood_at;    // when it last raised its term as a candidate, or 0
    uint64_t aside_until;
    bool round_is_urgent;
    struct waitlist timer;
    struct waitlist progress; // of commits, confirmations and the reign
};

// The engine's calls need the lock, and block while they save. A peer is named by its seat.
void engine_start(struct consensus *consensus);
void engine_run(struct consensus *consensus, struct raft_event event,
                const struct cluster_map *snapshot);
void engine_save(struct consensus *consensus);
void engine_hand_over(struct consensus *consensus, uint64_t seat);
void engine_timeout(struct consensus *consensus);
void engine_submit(struct consensus *consensus, struct slice change);
void engine_receive(struct consensus *consensus, uint64_t peer, struct message *message);
void engine_hear_term(struct consensus *consensus, uint64_t peer, uint64_t term);

// Tells the rest of the node where it now stands. It does not block.
void engine_announce(struct consensus *consensus);

#define ADDRESS_BYTES 24

// The library wants a distinct address for each server, but messages are routed by seat.
const char *seats_address(uint64_t seat, char address[ADDRESS_BYTES]);

// The library takes over the configuration in these.
struct raft_configuration seats_configuration(struct voter_list voters);
struct raft_snapshot_metadata seats_metadata(const struct cluster_map *map);

// If the entry's change has other voters, makes it a configuration entry and returns true. The
// caller then frees its new buffer with raft_free().
bool seats_convert_entry(struct raft_entry *entry);

// Whether the seat is in the newest configuration, committed or not.
bool seats_has(const struct raft *raft, uint64_t seat);

// What one seat has said must not leave under the name of the next.
void exchange_drop_unsent(struct consensus *consensus);

// Takes over `message`. It may be lost, as Raft allows.
void exchange_send(struct consensus *consensus, uint64_t seat, struct slice message);
bool exchange_has_confirmed(const struct consensus *consensus, uint64_t ticket);
