// Where pieces could go, by one look at the drives: the emptiest drive with room in each domain.
#pragma once

#include "ec/segment.h"

struct destinations {
    struct ec *ec;
    uint32_t domain_count;
    uint32_t *drives;       // by domain; 0 if none takes data
    bool is_uneven;         // some drive is clearly fuller than another
    uint64_t excess_chunks; // what the fuller drives hold above the mean
};

void destinations_find(struct destinations *destinations, struct ec *ec);
void destinations_destroy(struct destinations *destinations);

// How many of the pieces in the mask `moving` have a domain to go to.
uint32_t destinations_count(const struct destinations *destinations, const struct segment *segment,
                            uint32_t moving);

// Finds a piece whose drive is clearly fuller than one that it could move to.
bool destinations_find_relief(const struct destinations *destinations,
                              const struct segment *segment, uint32_t *piece, uint32_t *drive);
