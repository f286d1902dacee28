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
#define MAP_VOTERS_MAX (2 * MAP_PARITY_PIECES_MAX + 1)

// The exact number of bytes that map_encode() writes.
size_t map_encoded_size(const struct cluster_map *map);
void map_encode(const struct cluster_map *map, struct wire_writer *writer);

// Returns a map in which every id indexes its array. For bytes that are no such map, returns NULL
// and fails the reader.
struct cluster_map *map_decode(struct wire_reader *reader);

// A change is the records in which `after` differs from `before`. It is what Raft's log holds.
void map_encode_change(const struct cluster_map *before, const struct cluster_map *after,
                       struct wire_writer *writer);

// Returns the map that the rest of `reader` makes of `before`, or NULL if that is no valid map.
struct cluster_map *map_apply_change(const struct cluster_map *before, struct wire_reader *reader);

struct cluster_map *map_copy(const struct cluster_map *map);

// Accepts NULL.
void map_free(struct cluster_map *map);
