// Inputs for a first map, for the tests of this folder.
#pragma once

#include <stdio.h>

#include "cluster/formation.h"
#include "tests/support/test.h"

#define SHAPE_NODES_MAX 40
#define SHAPE_DRIVES 10

struct shape {
    struct formation formation;
    struct formation_node nodes[SHAPE_NODES_MAX];
    struct formation_drive drives[SHAPE_DRIVES];
    char names[SHAPE_NODES_MAX][16];
};

static inline void shape_init(struct shape *shape, uint32_t k, uint32_t m, uint32_t nodes,
                              uint32_t domains, uint32_t cores)
{
    for (uint32_t i = 0; i < SHAPE_DRIVES; i++) {
        shape->drives[i] = (struct formation_drive){.uuid = {i}, .chunk_count = 100};
    }
    for (uint32_t i = 0; i < nodes; i++) {
        snprintf(shape->names[i], sizeof shape->names[i], "node%u", i + 1);
        shape->nodes[i] = (struct formation_node){
            .name = shape->names[i],
            .address = {i + 1, 7000},
            .domain = 1000 - i % domains,
            .core_count = cores,
            .drives = shape->drives,
            .drive_count = SHAPE_DRIVES,
        };
    }
    shape->formation = (struct formation){
        .name = "rack",
        .id = {1},
        .secret = {2},
        .data_pieces = k,
        .parity_pieces = m,
        .chunk_bytes = MIB,
        .nodes = shape->nodes,
        .node_count = nodes,
    };
}

static inline struct cluster_map *shape_map(uint32_t k, uint32_t m, uint32_t nodes,
                                            uint32_t domains, uint32_t cores)
{
    struct shape shape;
    struct cluster_map *map = NULL;
    struct error error;
    shape_init(&shape, k, m, nodes, domains, cores);
    CHECK_EQ(formation_build(&shape.formation, &map, &error), 0);
    return map;
}
