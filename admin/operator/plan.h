// A new cluster's first map.
//
// It follows from the config, the nodes' hardware, the cluster's id and the authority's key, and
// from nothing else. So a later attempt arrives at the same map as one that was cut short.
#pragma once

#include "cluster/map.h"
#include "config/config.h"
#include "net/tls/certificate.h"

struct plan_node {
    uint32_t core_count;
    uint32_t drive_count;
    uint64_t drive_bytes[CONFIG_LIST_MAX]; // in any order
};

// `nodes` are in the config's order. Release the map with map_free().
int plan_map(const struct config *config, const struct plan_node *nodes,
             const uint8_t cluster_id[MAP_ID_BYTES], const struct tls_key *authority_key,
             struct cluster_map **map, struct error *error);
