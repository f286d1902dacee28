// The label: the first block of each zone.
#pragma once

#include "nvme/drive.h"

enum label_kind {
    LABEL_NONE,
    LABEL_INTENT, // a claim has begun; only the middle zone ever has one
    LABEL_COMPLETE,
    LABEL_NEWER, // only its `format_version` is decoded
};

// Returns a new block. `kind` is LABEL_INTENT or LABEL_COMPLETE.
struct slice label_encode(const struct drive_label *label, enum label_kind kind);

enum label_kind label_decode(struct slice block, struct drive_label *label);

// The node is left out, since it changes when a drive is handed over.
bool label_same_identity(const struct drive_identity *a, const struct drive_identity *b);
