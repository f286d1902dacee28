// A map's bytes, which docs/cluster.md lays out, and the maps that this folder allocates.
#pragma once

#include "base/wire.h"
#include "cluster/map.h"

#define MAP_FORMAT_LEVEL 1
#define MAP_NODES_MAX 4096
#define MAP_DRIVES_MAX 65536
#define MAP_SHARDS_MAX 65536
#define MAP_FILESYSTEMS_MAX 4096
#define MAP_CORES_MAX 1024
#define MAP_CHUNK_BYTES_MAX (256 * MIB)
// One more than 2m+1, while a voter that works is being replaced.
#define MAP_VOTERS_MAX (2 * MAP_PARITY_PIECES_MAX + 2)

// A node stores the map, and log entries that may each rewrite most of it.
#define MAP_STORED_COPIES 3

// A seat is the version of the map that made it, above the node's id.
#define SEAT_NODE_BITS 16

static inline uint64_t seat_of(uint32_t node, uint64_t version)
{
    return version << SEAT_NODE_BITS | node;
}

static inline uint32_t seat_node(uint64_t seat)
{
    return seat & ((1U << SEAT_NODE_BITS) - 1);
}

struct voter_list {
    uint64_t seats[MAP_VOTERS_MAX];
    uint32_t count;
};

struct voter_list map_voters(const struct cluster_map *map);

// The exact number of bytes that map_encode() writes.
size_t map_encoded_size(const struct cluster_map *map);
void map_encode(const struct cluster_map *map, struct wire_writer *writer);

// Returns a map in which every id indexes its array. For bytes that are no such map, returns NULL
// and fails the reader.
struct cluster_map *map_decode(struct wire_reader *reader);

// A change is the records in which `after` differs from `before`. It is what Raft's log holds.
void map_encode_change(const struct cluster_map *before, const struct cluster_map *after,
                       struct wire_writer *writer);

// Whether the change gives the cluster other voters, and which. It needs no map, since Raft heeds
// new voters before they are committed.
bool map_change_has_voters(const void *change, size_t size, struct voter_list *voters);

// Returns the map that the rest of `reader` makes of `before`, or NULL if that is no valid map.
struct cluster_map *map_apply_change(const struct cluster_map *before, struct wire_reader *reader);

struct cluster_map *map_copy(const struct cluster_map *map);

// These add a record of zeros, whose id is the new count.
struct map_node *map_append_node(struct cluster_map *map);
struct map_drive *map_append_drive(struct cluster_map *map);

// Accepts NULL.
void map_free(struct cluster_map *map);
