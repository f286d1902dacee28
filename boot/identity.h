// A node's identity record: who it is, and whether it has ever started.
// docs/format/identity.md gives the bytes.
#pragma once

#include "net/tls/certificate.h"
#include "nvme/node_state.h"

struct identity {
    // Set before the node first runs. Until then it has never voted, and may be claimed anew.
    bool started;
    uint32_t first_map_crc;
    struct tls_key key;
    struct tls_certificate certificate;
};

// Fails with -ENOENT if the node has none.
int identity_load(const struct node_state *state, struct identity *identity, struct error *error);
int identity_store(struct node_state *state, const struct identity *identity, struct error *error);
