// Raft among the voters, on the library's raft_step() core. Everything here runs on core 0.
//
// It keeps `stored->map` at the last committed map. Every node has one, which rests while
// `stored->seat` is 0.
#pragma once

#include "cluster/peers.h"
#include "cluster/periods.h"
#include "cluster/stored.h"

struct consensus;

struct consensus_options {
    struct stored *stored;
    struct peers *peers;
    struct periods periods;
    // Called when the map, the leader or this node's standing has changed. It must not block.
    void (*changed)(void *context);
    void *context;
};

struct consensus *consensus_start(const struct consensus_options *options);

// Durably takes the seat that `map` offers this node, and takes over the map. It blocks.
void consensus_take_seat(struct consensus *consensus, struct cluster_map *map);

// Call it after setting `stored->seat` to 0. It does not block.
void consensus_notice_unseated(struct consensus *consensus);

// The seat that this node holds durably, or 0.
uint64_t consensus_seat(const struct consensus *consensus);

// Whether this voter is mute, because its drives do not take its writes.
bool consensus_cannot_save(const struct consensus *consensus);

// Answers CLUSTER_METHOD_RAFT.
int consensus_serve(struct consensus *consensus, uint32_t node, struct wire_reader *request,
                    struct payload *reply);

// The node that this voter takes for the leader, or 0.
uint32_t consensus_leader(const struct consensus *consensus);

// When this voter last heard from another node as leader, or last led itself; 0 for never.
uint64_t consensus_last_led_at(const struct consensus *consensus);

// The term in which this node leads and has applied all that earlier leaders committed, or 0.
uint64_t consensus_reign(const struct consensus *consensus);

// Returns true once the change is committed and applied, or false when the reign is over. In that
// case a later leader may still commit it. A change may add or remove one voter, but not this one.
bool consensus_commit(struct consensus *consensus, uint64_t reign, struct slice change);

// Returns true once a quorum has answered a round that began after this call, which proves that no
// later leader existed at the call. Unless it is `urgent`, it waits for the next regular round.
bool consensus_confirm(struct consensus *consensus, uint64_t reign, bool urgent, uint64_t deadline);

// Ends the reign, and stays silent until the others have had time to elect a leader. If they do
// not, the reign resumes. No commit may be under way.
void consensus_stand_aside(struct consensus *consensus);

// Asks the voter in `seat` to lead, and returns when it does or has failed to. No commit may be
// under way or begin meanwhile.
void consensus_hand_over(struct consensus *consensus, uint64_t reign, uint64_t seat);
