// The steps that take one node into a cluster, new or running: look, claim and start.
//
// Errors begin with the node's name and address.
#pragma once

#include "admin/operator/plan.h"
#include "admin/operator/remote.h"

// What a look finds.
struct applicant {
    const struct config_node *node;
    struct tls_public_key key;
    enum node_phase phase;
    bool has_cluster;
    uint8_t cluster_id[MAP_ID_BYTES];
    uint32_t id; // in that cluster
};

// Changes nothing. Fails with -EEXIST if something keeps the node out of any cluster.
int enrol_look(const struct remote *remote, struct applicant *applicant, struct plan_node *hardware,
               struct error *error);

// The node's place in a cluster.
struct enrolment {
    const struct tls_key *authority_key;
    const uint8_t *cluster_id;
    uint32_t id;
    const void *map; // encoded
    size_t map_bytes;
};

// Certifies the key that the look found, and has the node claim its drives.
int enrol_claim(const struct remote *remote, const struct applicant *applicant,
                const struct enrolment *enrolment, struct error *error);

int enrol_start(const struct remote *remote, const struct applicant *applicant,
                const uint8_t cluster_id[MAP_ID_BYTES], struct error *error);

// The key's fingerprint is also on the node's console, where the operator can compare it.
void enrol_show(const struct applicant *applicant, const struct plan_node *hardware);
