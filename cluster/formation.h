// A cluster's first map: how it is made, carried to the nodes, and stored there.
//
// Only formation_store() needs a core. The same inputs always give the same map.
#pragma once

#include "base/error.h"
#include "cluster/map_codec.h"

struct node_state;

struct formation_drive {
    uint8_t uuid[MAP_ID_BYTES];
    uint32_t chunk_count;
};

struct formation_node {
    const char *name;
    struct net_address address; // of its RPC port
    uint32_t domain;            // any number; nodes with the same one fail together
    uint32_t core_count;
    const struct formation_drive *drives;
    uint32_t drive_count;
};

// Nodes get their ids in this order, from 1. So do drives, running on from node to node.
struct formation {
    const char *name;
    uint8_t id[MAP_ID_BYTES];       // random
    uint8_t secret[HASH_KEY_BYTES]; // random
    uint32_t data_pieces;
    uint32_t parity_pieces;
    uint64_t chunk_bytes;
    const struct formation_node *nodes;
    uint32_t node_count;
};

// Chooses the voters, makes one shard for each core and its journal set, and adds the file system
// `default`. Refuses an impossible shape with -EINVAL. Release the map with map_free().
int formation_build(const struct formation *formation, struct cluster_map **map,
                    struct error *error);

// Makes `map` the first state of `node`: the map that formation_build() made or, for a node that
// is added later, the one that cluster_change() returned. Does nothing if the node
// already belongs to this cluster, and fails with -EEXIST if it belongs to another. A node whose
// state is damaged is refused with -EIO, since it would vote again as if it had never voted.
int formation_store(struct node_state *state, const struct cluster_map *map, uint32_t node,
                    struct error *error);

// Reads the last map that the node stored, and the node's id in it. Fails with -ENOENT if the node
// belongs to no cluster yet. Release the map with map_free().
int formation_load(struct node_state *state, struct cluster_map **map, uint32_t *node,
                   struct error *error);
