// How well a segment is protected, by the map alone.
#pragma once

#include "ec/segment.h"

struct protection {
    // How many more failure domains it can lose, whichever they are. Pieces on damaged drives do
    // not count,
    // and it can be negative.
    int32_t failures_tolerated;
    bool is_readable; // k of its drives are up
    // A bit for each piece that must move: it is on a leaving drive, or shares a domain with
    // another.
    uint32_t misplaced;
};

struct protection protection_of(const struct cluster_map *map, const struct segment *segment);

// Whether a piece other than those in the mask `except` lies in the domain.
bool protection_uses_domain(const struct cluster_map *map, const struct segment *segment,
                            uint32_t except, uint32_t domain);
