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

struct map_node {
    char name[MAP_NAME_BYTES];
    struct net_address address; // of its RPC port
    uint32_t domain;            // its failure domain, counted from 0
    uint64_t incarnation;       // changes at every start; 0 before the first
    bool up;
    bool voter;
    bool abstains; // it once lost its stored state, so its vote can no longer be trusted
    uint32_t core_count;
    uint32_t lease_ms; // how long this incarnation's leases last
    uint64_t state_id; // names its stored state, so that a wiped node is noticed; 0 at first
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
};

struct map_filesystem {
    uint32_t id; // never 0, and never reused
    char name[MAP_NAME_BYTES];
};

// Node and drive ids count from 1 and shards from 0; all index these arrays.
struct cluster_map {
    uint64_t version;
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
    bool scrub_is_urgent; // someone waits for it, so it takes all idle capacity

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

// Whether shards must move their pieces off the drive.
static inline bool map_drive_is_leaving(const struct cluster_map *map, uint32_t id)
{
    const struct map_drive *drive = map_drive(map, id);
    return drive == NULL || drive->state != MAP_DRIVE_IN_SERVICE;
}
