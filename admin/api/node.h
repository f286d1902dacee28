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
    NODE_REMOVED, // from its cluster; it serves nothing
    NODE_STUCK,   // it cannot start, and needs the operator
};

// "starting", "unclaimed" and so on.
const char *node_phase_name(enum node_phase phase);

// NODE_STUCK for an unknown name.
enum node_phase node_phase_named(const char *name);

// A device that is attached to the node. boot/bays.h keeps these.
struct node_bay {
    struct block_device *device;
    struct drive_inspection inspection; // of a drive that is held, as it was when it was taken
    const char *trouble; // in a report: why the node does not use a drive that it holds, or NULL
    uint64_t attachment; // tells it from any other device at the same path
    bool is_gone;        // the last scan did not find it
    bool is_held;        // the running node has it
    bool was_lent;       // to the running node, so it can never be closed
    bool was_refused;    // by the running node, and the console has said why
    uint32_t shown_crc;  // of the description that the console last showed
};

struct node_report {
    enum node_phase phase;
    // Whether its drives belong to a cluster, and which. An unclaimed node has one if its claim was
    // cut short.
    bool has_cluster;
    uint8_t cluster_id[MAP_ID_BYTES];
    uint32_t id; // the node's, in that cluster
    // What keeps the node out of a new cluster, or why it is stuck. Otherwise empty.
    struct error obstacle;

    uint32_t core_count;
    const struct node_bay *bays;
    uint32_t bay_count;
};

struct node_wipe {
    const char *serial;
    const char *path; // to choose among drives with one serial number; or empty
    bool is_unneeded; // the caller's word, which counts only where the node cannot tell
};

// A format, for the drive's name and then twice its id.
#define NODE_DRIVE_NEEDED                                                                          \
    "%s is drive %u, which the cluster needs; run `weft drive remove %u --wait` first"

// How many chunks a drive gives. Refuses one that is too small or too large for them.
int node_count_chunks(uint64_t drive_bytes, uint64_t chunk_bytes, uint32_t *count,
                      struct error *error);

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

    // It scans and inspects its drives anew. Holds until the fiber next blocks.
    const struct node_report *(*report)(struct admin_node *node);
    struct node_health (*health)(struct admin_node *node);

    // Claims the drives, and stores the certificate and the first map. It can be repeated until the
    // node has started, and fails with -EEXIST from then on.
    int (*claim)(struct admin_node *node, const struct cluster_map *map,
                 const struct tls_certificate *certificate, struct error *error);
    // Durably makes a claimed node a member of its cluster, and starts it. It can be repeated.
    int (*start)(struct admin_node *node, const uint8_t cluster_id[MAP_ID_BYTES],
                 struct error *error);

    // These two are for a running node. `name` is a serial number or a path; the rest is as in
    // node_add_drive().
    struct cluster_view *(*view)(struct admin_node *node);
    int (*add_drive)(struct admin_node *node, const char *name, uint32_t replaced, uint32_t *id,
                     struct error *error);

    // Makes a drive blank. Fails with -EBUSY if a cluster needs it, or may.
    int (*wipe_drive)(struct admin_node *node, const struct node_wipe *request,
                      struct error *error);
};
