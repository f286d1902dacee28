// The inside of a member. All of it belongs to core 0, but for the views.
//
//   member.c    opening, the RPC service, and taking in new maps
//   view.c      each core's copy of the map and the lease, and their delivery
//   reporter.c  this node's heartbeats
//   reports.c   what its cores say of their shards and drives
//   changes.c   the operator's changes, on their way to the leader
//   leader.c    the leader, with followers.c, ledger.c, findings.c and plan/
//   status.c    the operator's summary
#pragma once

#include "base/sync.h"
#include "cluster/consensus/consensus.h"
#include "cluster/heartbeat.h"
#include "cluster/member.h"
#include "cluster/probe/probe.h"

// A map that several cores read. Core 0 alone counts the references.
struct shared_map {
    struct cluster_map *map;
    uint32_t references;
};

// The last word of a local core on one of its shards.
struct shard_report {
    uint32_t shard;
    uint32_t epoch;
    bool serving;
    char waiting_for[HEARTBEAT_WAITING_BYTES];
    struct shard_protection protection;
    struct shard_scrub scrub;
    uint64_t edition; // of the member's reports, when these two last changed
};

struct local_drive {
    uint32_t id;
    const struct chunk_store *store; // NULL once it has failed
    bool slow;
};

struct member {
    struct periods periods;
    uint64_t grace_period;
    uint64_t scrub_period;
    struct stored stored;
    struct peers peers;
    struct probes *probes;
    struct consensus *consensus; // NULL until the member has started
    struct leader *leader;       // likewise

    // What the cores are given. The lease always goes with a map at least as new as its grant.
    struct shared_map *current;
    uint64_t incarnation;
    uint64_t lease_until;
    struct chunk_usage *usage; // of drive `id` at `id - 1`
    uint64_t usage_edition;
    struct waitlist deliverable;

    struct core *first_core;
    struct cluster_view **views;
    uint32_t core_count;

    struct local_drive *drives;
    uint32_t drive_count;
    struct shard_report *reports;
    uint32_t report_count;
    struct shard_scrub scrub;
    uint64_t report_edition;
    uint64_t reports_held; // the edition that `reports_holder` last said it had
    uint32_t reports_holder;
    bool has_news; // that the leader should not wait a beat for
    struct waitlist news;

    uint64_t raft_version;     // as last announced
    uint32_t raft_leader;      // likewise
    uint32_t leader_to_try;    // or 0
    uint32_t confirmed_leader; // the last that answered a heartbeat
    uint64_t confirmed_at;
    uint64_t heartbeats_sent;
    uint64_t awaited_attempt; // the request for a lease that the next one waits for, or 0
    bool attempt_failed;
    uint64_t usage_received_at;
    struct waitlist heartbeat_due;

    bool is_removed; // its peers refuse it

    uint64_t last_seat;
    bool needs_saving;
    struct waitlist unsaved;
};

static inline const struct cluster_map *member_map(const struct member *member)
{
    return member->current->map;
}

// Makes `map` the node's current one, if it is newer. The caller keeps it.
void member_adopt_map(struct member *member, const struct cluster_map *map);

// Sets a drive's usage, and has the cores told if it has changed.
void member_set_usage(struct member *member, uint32_t drive, struct chunk_usage usage);

// The node that is likely to lead, or 0.
uint32_t member_leader(const struct member *member);

// Has a report sent to the leader now.
void member_post_news(struct member *member);

struct shared_map *shared_map_hold(struct shared_map *shared);
void shared_map_drop(struct shared_map *shared);

struct cluster_view *view_create(struct member *member, struct core *core);
struct member *view_member(const struct cluster_view *view);
void view_set_rpc(struct cluster_view *view, struct rpc *rpc);
void view_start_deliveries(struct cluster_view *view);

// The newest map that all cores have.
uint64_t views_applied_version(const struct member *member);

// A core that has left a delivery unanswered for the failure time-out, or -1.
int views_hung_core(const struct member *member);

void reporter_start(struct member *member);

// Fills in the drives, the shards and the reports that `leader` lacks.
void reports_fill_in(const struct member *member, uint32_t leader, struct heartbeat *heartbeat);

// Answers CLUSTER_METHOD_CHANGE.
int changes_serve(struct member *member, struct wire_reader *reader, struct payload *reply);

// Answers CLUSTER_METHOD_STATUS.
int status_serve(struct member *member, struct payload *reply);
