// The cluster map: what changes rarely, agreed by Raft and copied to every core.
//
// It holds nothing per file, segment or checkpoint. A published map never changes.
#pragma once

#include "base/hash.h"
#include "net/network.h"

#define MAP_NAME_BYTES 64
#define MAP_ID_BYTES 16
#define MAP_DATA_PIECES_MAX 16
#define MAP_PARITY_PIECES_MAX 4
#define MAP_JOURNAL_SET_MAX (2 * MAP_PARITY_PIECES_MAX + 1)

enum map_node_state {
    MAP_NODE_IN_SERVICE,
    MAP_NODE_DRAINING, // the operator wants it out: it gives up its data, shards and vote
    MAP_NODE_REMOVED,  // its peers refuse it, and its id is never used again
};

struct map_node {
    char name[MAP_NAME_BYTES];
    struct net_address address; // of its RPC port
    uint32_t domain;            // its failure domain, counted from 0
    uint64_t incarnation;       // changes at every start; 0 before the first
    bool up;
    bool voter;
    bool abstains; // a voter that has lost its stored state, and is about to be replaced
    uint32_t core_count;
    uint32_t lease_ms; // how long this incarnation's leases last
    uint64_t state_id; // names its stored state, so that a wiped node is noticed; 0 at first
    enum map_node_state state;
    uint64_t seat;    // its id in Raft, if it is a voter or about to become one; never used again
    uint64_t down_at; // the wall time from which its grace period runs, or 0
};

enum map_drive_state {
    MAP_DRIVE_IN_SERVICE, // though perhaps away for now, within the grace period
    MAP_DRIVE_DRAINING,   // the operator wants it empty; it is read from while it is up
    MAP_DRIVE_LOST,    // failed, or away for too long; it is in service again if it returns sound
    MAP_DRIVE_REMOVED, // nothing refers to it any more, and its id is never used again
};

struct map_drive {
    uint8_t uuid[MAP_ID_BYTES];
    uint32_t node;
    uint32_t chunk_count;
    bool present; // its node had it in working order when last heard from
    bool slow;    // far slower than its peers, so it is used only when nothing else will do
    enum map_drive_state state;
    bool retiring; // the operator wants it out, so it is removed once nothing refers to it

    uint64_t away_at; // the wall time from which its grace period runs, or 0
    // The versions of the map in which it last went down or was lost, left service, and changed its
    // domain. They tell which surveys have seen that.
    uint64_t down_version;
    uint64_t leaving_version;
    uint64_t moved_version;
};

struct map_shard {
    uint32_t owner; // a node, or 0
    uint32_t core;  // on the owner; taken modulo its number of cores
    // Rises with every assignment, also to a new incarnation of the same node. The first is 1.
    uint32_t epoch;
    bool releasing; // the owner must stop serving, so that another can take over without a wait
    // The journal lives only on these drives, which are in 2m+1 or more different domains.
    uint32_t journal_set[MAP_JOURNAL_SET_MAX];
    uint32_t journal_set_size;
    // If not empty, the set that the journal is moving to. It is set only with a new epoch. A
    // takeover then fences both sets and writes to this one; it replaces `journal_set` once an
    // owner has reported that it serves, and does not change before that.
    uint32_t next_journal_set[MAP_JOURNAL_SET_MAX];
    uint32_t next_journal_set_size;
    uint32_t home; // the node that owns it whenever that node is up
    bool impaired; // its last survey found it short of full protection
};

struct map_filesystem {
    uint32_t id; // never 0, and never reused
    char name[MAP_NAME_BYTES];
};

struct scrub_totals {
    uint64_t checked_bytes;
    uint64_t repaired_blocks;
    uint64_t lost_blocks;
};

// Node and drive ids count from 1 and shards from 0; all index these arrays.
struct cluster_map {
    uint64_t version;
    uint64_t term; // of Raft, in which this version was made
    char name[MAP_NAME_BYTES];
    uint8_t id[MAP_ID_BYTES];
    uint8_t secret[HASH_KEY_BYTES]; // known to nodes alone: signs file handles, seeds checksums
    uint32_t format_level;
    uint32_t data_pieces;   // k
    uint32_t parity_pieces; // m
    uint32_t chunk_blocks;
    uint32_t domain_count;

    // Every shard and every drive is scrubbed once in each round. Rounds count from 1.
    uint64_t scrub_round;
    bool scrub_is_urgent;   // someone waits for it, so it takes all idle capacity
    uint64_t scrub_request; // names the request that began the round, so that a retry begins none
    uint64_t scrub_started_at;  // wall time; before the first round, when the cluster first ran
    uint64_t scrub_finished_at; // wall time, or 0 while the round runs
    struct scrub_totals scrub_totals; // of the last round that finished

    struct map_node *nodes;
    uint32_t node_count;
    struct map_drive *drives;
    uint32_t drive_count;
    struct map_shard *shards;
    uint32_t shard_count;
    struct map_filesystem *filesystems;
    uint32_t filesystem_count;
};

// These return NULL for an id or name that the map lacks.
static inline const struct map_node *map_node(const struct cluster_map *map, uint32_t id)
{
    return id >= 1 && id <= map->node_count ? &map->nodes[id - 1] : NULL;
}

static inline const struct map_drive *map_drive(const struct cluster_map *map, uint32_t id)
{
    return id >= 1 && id <= map->drive_count ? &map->drives[id - 1] : NULL;
}

const struct map_filesystem *map_filesystem(const struct cluster_map *map, uint32_t id);
const struct map_filesystem *map_filesystem_named(const struct cluster_map *map, const char *name);

// These return an id, or 0. Of nodes that have had one name, it is the newest that is not removed.
uint32_t map_node_named(const struct cluster_map *map, const char *name);
uint32_t map_drive_with_uuid(const struct cluster_map *map, const uint8_t uuid[MAP_ID_BYTES]);

// Whether the drive is in the shard's journal set, or in the one that it is moving to.
bool map_shard_journals_on(const struct map_shard *shard, uint32_t drive);

// Whether the drive is present in a node that is up. It is a hint: I/O can still fail.
static inline bool map_drive_is_up(const struct cluster_map *map, uint32_t id)
{
    const struct map_drive *drive = map_drive(map, id);
    return drive != NULL && drive->present && map->nodes[drive->node - 1].up;
}

// The failure domain of a drive that the map has.
static inline uint32_t map_drive_domain(const struct cluster_map *map, uint32_t id)
{
    return map->nodes[map->drives[id - 1].node - 1].domain;
}

// Whether the pieces on the drive count towards protection. Those on a damaged drive do not, though
// it is up.
static inline bool map_drive_is_sound(const struct cluster_map *map, uint32_t id)
{
    return map_drive_is_up(map, id) && map->drives[id - 1].state != MAP_DRIVE_LOST;
}

// Whether shards must move their pieces off the drive.
static inline bool map_drive_is_leaving(const struct cluster_map *map, uint32_t id)
{
    const struct map_drive *drive = map_drive(map, id);
    return drive == NULL || drive->state != MAP_DRIVE_IN_SERVICE;
}
