// What a node tells the leader, and the leader's answer.
#pragma once

#include "cluster/map_codec.h"
#include "cluster/view.h"

#define HEARTBEAT_WAITING_BYTES 200

struct heartbeat_drive {
    uint32_t id;
    struct chunk_usage usage; // all zeros if it has failed
    bool failed;
    bool slow;
};

struct heartbeat_shard {
    uint32_t shard;
    uint32_t epoch;
};

// A survey's map version, or a scrub's round, is 0 if there has been none in this epoch.
struct heartbeat_report {
    uint32_t shard;
    uint32_t epoch;
    struct shard_protection protection;
    struct shard_scrub scrub;
};

struct heartbeat {
    uint64_t incarnation;
    uint64_t sequence; // orders the heartbeats of one incarnation
    uint64_t state_id;
    uint64_t known_version;   // the newest map that the node has
    uint64_t applied_version; // the newest that all its cores have
    uint32_t core_count;
    uint32_t lease_ms;
    uint64_t seat;
    bool cannot_vote; // for now, since it cannot save
    bool has_lease;
    bool wants_lease; // without this it is only a report, and is answered at once
    bool wants_usage;

    struct heartbeat_drive *drives; // those that it has found
    uint32_t drive_count;
    struct heartbeat_shard *serving;
    uint32_t serving_count;

    // A node counts each new report as an edition. A heartbeat has those that have changed after
    // `reports_since`, which is what the leader last said it had, up to `reports_until`. If the two
    // are equal, it has none.
    uint64_t reports_since;
    uint64_t reports_until;
    struct heartbeat_report *reports;
    uint32_t report_count;
    struct shard_scrub scrub; // of its drives' metadata

    // One of its shards that does not serve, if `waiting_for` is not empty.
    uint32_t waiting_shard;
    char waiting_for[HEARTBEAT_WAITING_BYTES];
};

struct heartbeat_reply {
    uint32_t leader; // as far as the answering node knows
    bool confirmed;  // it is the leader, and a quorum has said so since the request
    // The lease holds with the map of the answering node: the one here, or if there is none, one
    // that is no newer than `known_version`.
    bool granted;
    uint64_t reports_held;     // the edition up to which the leader has the node's reports
    struct cluster_map *map;   // if it is newer; any node may give one
    struct chunk_usage *usage; // of all drives, or of none
    uint32_t usage_count;
};

struct slice heartbeat_encode(const struct heartbeat *heartbeat);
struct slice heartbeat_reply_encode(const struct heartbeat_reply *reply);

// Release the result whether or not these succeed. Drive and shard ids are not checked here.
bool heartbeat_decode(struct wire_reader *reader, struct heartbeat *heartbeat);
bool heartbeat_reply_decode(struct wire_reader *reader, struct heartbeat_reply *reply);

void heartbeat_release(struct heartbeat *heartbeat);
void heartbeat_reply_release(struct heartbeat_reply *reply);
