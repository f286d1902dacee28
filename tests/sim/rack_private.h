// The inside of a rack, shared by rack.c and rack_changes.c.
#pragma once

#include "tests/sim/rack.h"

#define RACK_RPC_PORT 7000
#define RACK_NODES_MAX 250
#define RACK_DRIVES_MAX 4096

struct member_node {
    struct rack *rack;
    uint32_t id;
    uint32_t domain;
    char name[16];
    struct sim_machine *machine;
    bool is_retired;
    struct node *node;
};

struct rack_bay {
    struct sim_drive *drive;
    uint32_t host; // a node, or 0 once it has been taken out
};

// Both arrays are indexed by the ids in the map, less one.
struct rack {
    struct sim *sim;
    struct rack_shape shape;
    struct member_node nodes[RACK_NODES_MAX];
    uint32_t node_count;
    struct rack_bay drives[RACK_DRIVES_MAX];
    uint32_t drive_count;
};

struct member_node *rack_member(struct rack *rack, uint32_t node);

// A blank drive of the rack's shape.
struct sim_drive *rack_make_drive(struct rack *rack, struct sim_machine *machine);

// Gives a node whose machine is down the blank drives that `map` lists for it, and starts it.
void rack_form_node(struct member_node *node, const struct cluster_map *map);
