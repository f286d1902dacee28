// What the operations need from the node that they run on. boot/life.c supplies it.
//
// Call it in a fiber on the node's core 0.
#pragma once

#include "base/error.h"
#include "cluster/status.h"
#include "config/config.h"
#include "net/tls/certificate.h"
#include "nvme/drive.h"

enum node_phase {
    NODE_STARTING,
    NODE_UNCLAIMED, // it belongs to no cluster
    NODE_CLAIMED,   // it has its certificate and first map, and waits to be told to start
    NODE_RUNNING,
    NODE_STUCK, // it cannot start, and needs the operator
};

// "starting", "unclaimed" and so on.
const char *node_phase_name(enum node_phase phase);

// NODE_STUCK for an unknown name.
enum node_phase node_phase_named(const char *name);

struct node_report {
    enum node_phase phase;
    // Whether its drives belong to a cluster, and which. An unclaimed node has one if its claim was
    // cut short.
    bool has_cluster;
    uint8_t cluster_id[MAP_ID_BYTES];
    // What keeps the node out of a new cluster, or why it is stuck. Otherwise empty.
    struct error obstacle;

    uint32_t core_count;
    struct block_device *const *devices;
    struct drive_inspection *inspections; // one for each device
    uint32_t device_count;
};

struct node_health {
    enum node_phase phase;
    enum cluster_health health;
    uint32_t failures_tolerated;
    char waiting_for[STATUS_WAITING_BYTES + 64];
    const struct cluster_status *status; // NULL unless running; holds until the fiber next blocks
};

struct admin_node {
    const struct config *config;
    const struct config_node *self;
    struct check_job *check; // of admin/api/check.c; NULL at first

    // Core 0's file client, or NULL unless the node is running.
    struct fs_client *(*client)(struct admin_node *node);

    // Unless the node has started, it inspects its drives anew. Holds until the fiber next blocks.
    const struct node_report *(*report)(struct admin_node *node);
    struct node_health (*health)(struct admin_node *node);

    // Claims the drives, and stores the certificate and the first map. It can be repeated until the
    // node has started, and fails with -EEXIST from then on.
    int (*claim)(struct admin_node *node, const struct cluster_map *map,
                 const struct tls_certificate *certificate, struct error *error);
    // Durably makes a claimed node a member of its cluster, and starts it. It can be repeated.
    int (*start)(struct admin_node *node, const uint8_t cluster_id[MAP_ID_BYTES],
                 struct error *error);
};
