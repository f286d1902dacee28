// The fewest nodes whose removal leaves no broken link: a minimum vertex cover, within a budget of
// failure domains.
#pragma once

#include "base/common.h"

// Nodes and domains count from 0 here.
struct cover_edge {
    uint32_t ends[2];
    bool small_passes; // the search ignores it
};

struct cover_node {
    uint32_t domain;
    uint8_t reluctance; // between covers of one size, the lowest sum wins
    bool is_chosen;     // the result
};

struct cover_problem {
    struct cover_node *nodes;
    uint32_t node_count;
    const struct cover_edge *edges;
    size_t edge_count;
    const bool *domain_is_out; // taking more nodes from such a domain costs none of the budget
    uint32_t domain_count;
    uint32_t spare_domains;
};

// Returns false, with nothing chosen, if it finds no cover within the budget. The work is bounded,
// so for a graph of hundreds of tangled links the result may not be the smallest.
bool cover_find(const struct cover_problem *problem);
