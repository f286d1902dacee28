// The inside of this folder.
//
//   prober.c    each node's probes of its links
//   relay.c     their results' way to the leader
//   arbiter.c   the leader's choice of the nodes to keep out
//   cover.c     the search behind that choice
//   explain.c   its reasons in words
#pragma once

#include <stdatomic.h>

#include "cluster/member_private.h"
#include "cluster/probe/cover.h"
#include "cluster/probe/probe.h"

// The most links that a node probes, or reports, at one time.
#define PROBE_LINKS_MAX 32

enum probe_method {
    PROBE_METHOD_ECHO = RPC_SERVICE_CLUSTER + 30,
    PROBE_METHOD_REPORT,
};

// A link that is being probed, or was a moment ago.
struct probed_link {
    struct probes *probes;
    uint32_t node;        // 0 if the place is free
    uint64_t incarnation; // as the map had it at the last beat
    bool is_up;           // likewise
    bool is_probing;
    uint64_t rests_until;
    uint32_t failures; // in a row
    uint64_t failing_since;
    bool small_passes;
    bool is_broken;
};

struct broken_link {
    uint32_t node;
    bool small_passes;
};

struct link_report {
    uint32_t origin;
    uint64_t incarnation;
    uint32_t count;
    struct broken_link links[PROBE_LINKS_MAX];
};

enum verdict {
    VERDICT_FREE,
    VERDICT_EXCLUDED, // for a broken link
    VERDICT_HELD,     // for flapping, or until a new leader has had the nodes' reports
};

// What a voter knows of a node.
struct standing {
    // From the maps, so that it outlasts a leader.
    uint64_t mapped_incarnation;
    bool was_up;
    uint32_t falls;
    uint64_t forgiven_at;

    // From this reign.
    uint64_t incarnation;
    uint64_t heard_at; // or 0
    uint64_t heard_since;
    uint64_t excluded_at;
    uint64_t held_until;
    enum verdict verdict;
    struct link_report *report; // or NULL
    uint64_t reported_at;
};

struct probes {
    struct member *member;

    // Any core sets these.
    _Atomic uint64_t suspects[MAP_NODES_MAX / 64 + 1]; // a bit for each node id
    _Atomic bool is_doubted;                           // a peer's probes of this node fail

    // Connections of their own. What a large probe stalls is then nothing else.
    struct rpc *small_lane;
    struct rpc *large_lane;
    struct slice filler;
    struct probed_link links[PROBE_LINKS_MAX];
    uint32_t rotation; // the last node that it came to
    uint64_t rotated_at;
    uint64_t hurries_until;
    uint64_t reports_until;

    struct standing *standings; // of node `id` at `id - 1`
    uint32_t standing_count;
    uint64_t reign;
    uint64_t reign_began_at;
    struct cover_edge *edges; // the broken links that the last judgement saw
    size_t edge_count;
    uint64_t broken_since;
    bool cannot_exclude;
    bool leader_is_culprit;
    uint64_t stood_aside_at;
    bool verdicts_changed;
};

// Has the link to a node probed soon. Any core may call it.
void prober_suspect(void *probes, uint32_t node);

// Whether the last probe of the link failed.
bool prober_doubts(const struct probes *probes, uint32_t node);

void relay_attach(struct probes *probes, struct rpc *rpc);
void relay_start(struct probes *probes);

// Call it at every beat.
void arbiter_tick(struct probes *probes);
void arbiter_hear_report(struct probes *probes, const struct link_report *report);

// The member's lease rests on this leader, or 0 if none has answered for a lease period.
uint32_t relay_leader(const struct member *member);
