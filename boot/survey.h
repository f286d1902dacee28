// Finds out whose a node's drives are.
//
// Labels say which drives belong together. Those of one group are this node's if their identity
// record holds a certificate that the cluster's authority issued to this node's name. The cluster's
// other drives are guests, as in boot/node.h.
#pragma once

#include "admin/api/node.h"
#include "boot/identity.h"
#include "boot/life.h"

struct survey {
    // Its phase is NODE_CLAIMED if the node has an identity, else NODE_UNCLAIMED or NODE_STUCK. It
    // has no bays.
    struct node_report report;
    struct identity identity;

    // With `report.has_cluster`: the node's own drives and then its guests, opened, and its state.
    struct drive *drives;
    uint32_t own_count;
    uint32_t drive_count;
    struct node_state *state;
};

// The bays have been inspected. Writes to no drive, but to repair damaged copies on those that Weft
// has claimed.
void survey_take(const struct life_options *options, const struct bays *bays,
                 struct survey *survey);

// Lets go of the drives, and keeps the report and the identity. Accepts a zeroed survey.
void survey_close(struct survey *survey);
