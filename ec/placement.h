// Chooses drives for new chunks: one to a failure domain, trusted ones first, and the emptier the
// likelier.
#pragma once

#include "ec/ec.h"

// What became of the drives already tried for one segment.
enum placement_verdict {
    PLACEMENT_UNTRIED,
    PLACEMENT_FULL,
    PLACEMENT_FAILED,
};

struct placement {
    enum chunk_class class;
    uint32_t drive_count; // of `verdicts`; drives added since are not considered
    uint8_t *verdicts;    // by drive id, less one
};

// Starts with every drive untried, or with only those in `allowed` if that is not NULL.
void placement_begin(struct placement *placement, const struct ec *ec, enum chunk_class class,
                     const uint32_t *allowed, size_t allowed_count);
void placement_exclude_domain(struct placement *placement, const struct ec *ec, uint32_t domain);
void placement_end(struct placement *placement);

// Chooses between `fewest` and `most` drives, and returns their number. Domains that are down or
// suspect narrow the choice. Full ones narrow it only for the tree and the journal, since a narrow
// stripe of data would spend the last space fastest. Fails with -ENOSPC or -EHOSTDOWN.
int placement_choose(const struct placement *placement, const struct ec *ec, uint32_t fewest,
                     uint32_t most, uint32_t *drives);
