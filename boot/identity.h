// A node's identity record: who it is, and how far it has got in its life.
// docs/format/identity.md gives the bytes.
#pragma once

#include "net/tls/certificate.h"
#include "nvme/node_state.h"

enum identity_stage {
    IDENTITY_CLAIMED, // it has never voted, and may be claimed anew
    IDENTITY_STARTED, // stored before the node first runs
    IDENTITY_REMOVED, // it has learned that its cluster has removed it
};

struct identity {
    enum identity_stage stage;
    uint32_t first_map_crc;
    struct tls_key key;
    struct tls_certificate certificate;
};

// Fails with -ENOENT if the node has none.
int identity_load(const struct node_state *state, struct identity *identity, struct error *error);
int identity_store(struct node_state *state, const struct identity *identity, struct error *error);
