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

    // Held while the drives are inspected, claimed or started.
    struct mutex changing;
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

// life.c. Surveys the drives, and starts the node if they say so. The caller holds `changing`.
void life_review(struct life *life);

// life_claim.c: `claim` and `start` of struct admin_node.
int life_claim(struct admin_node *admin, const struct cluster_map *map,
               const struct tls_certificate *certificate, struct error *error);
int life_start(struct admin_node *admin, const uint8_t cluster_id[MAP_ID_BYTES],
               struct error *error);

// life_health.c: `health` of struct admin_node, and what the console shows.
struct node_health life_health(struct admin_node *admin);
void life_show_drives(const struct life *life, const struct survey *before);
void life_watch(void *argument); // a fiber; its argument is the life
