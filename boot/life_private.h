// What the files of boot/life.h share. All of it belongs to core 0, unless a comment says
// otherwise.
#pragma once

#include "base/sync.h"
#include "boot/node.h"
#include "boot/survey.h"
#include "net/tls/tls.h"

// Belongs to its core.
struct life_core {
    struct life *life;
    struct network *network;
    struct tls_options admin_tls;
    int status;
    struct error error;
};

struct life {
    struct admin_node admin;
    struct life_options options;
    struct life_core *cores;

    // Held while the drives are inspected, claimed, started, added or wiped.
    struct mutex changing;
    struct bays bays;
    struct survey survey;
    enum node_phase phase;
    struct waitlist phase_changed;
    bool is_launched; // the survey is final, since the node uses its drives or has tried to
    struct node *node;

    // The key and certificate that the node shows: self-signed until it is claimed. Every core
    // reads it once the node is launched, and it then never changes.
    struct tls_options tls;

    struct mutex asking;
    struct cluster_status status;
    uint64_t status_asked_at; // 0 before the first
};

static inline struct life *life_of(struct admin_node *admin)
{
    return CONTAINER_OF(admin, struct life, admin);
}

// For a running node. The pointer holds until the fiber next blocks.
static inline const struct cluster_map *life_map(const struct life *life)
{
    return cluster_view_map(life->node->cores[0].view);
}

// life.c. Scans the bays. Unless the node is launched, it surveys the drives, and starts the node
// if they say so. The caller holds `changing`.
void life_review(struct life *life);
void life_restart(void *argument); // a fiber; its argument is the life

// life_drives.c: `add_drive` and `wipe_drive` of struct admin_node, and the bays.
int life_add_drive(struct admin_node *admin, const char *name, uint32_t replaced, uint32_t *id,
                   struct error *error);
int life_wipe_drive(struct admin_node *admin, const struct node_wipe *request, struct error *error);
void life_scan(struct life *life);    // the caller holds `changing`
void life_watch_bays(void *argument); // a fiber, once the node runs

// life_claim.c: `claim` and `start` of struct admin_node.
int life_claim(struct admin_node *admin, const struct cluster_map *map,
               const struct tls_certificate *certificate, struct error *error);
int life_start(struct admin_node *admin, const uint8_t cluster_id[MAP_ID_BYTES],
               struct error *error);

// life_health.c: `health` of struct admin_node, and what the console shows.
struct node_health life_health(struct admin_node *admin);
void life_watch(void *argument); // a fiber; its argument is the life
