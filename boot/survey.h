// Finds out whose a node's drives are.
//
// Labels say which drives belong together. Those of one group are this node's if their identity
// record holds a certificate that the cluster's authority issued to this node's name.
#pragma once

#include "admin/api/node.h"
#include "boot/identity.h"
#include "boot/life.h"

struct survey {
    // Its phase is NODE_CLAIMED if the node has an identity, else NODE_UNCLAIMED or NODE_STUCK.
    struct node_report report;
    struct identity identity;

    // With `report.has_cluster`: the node's own drives, opened, and their state.
    struct drive *drives;
    uint32_t drive_count;
    struct node_state *state;
};

// Writes to no drive, but to repair damaged copies on those that Weft has claimed.
void survey_take(const struct life_options *options, struct survey *survey);

// Accepts a zeroed survey.
void survey_release(struct survey *survey);
