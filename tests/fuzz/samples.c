#include "tests/fuzz/samples.h"

#include "cluster/formation.h"
#include "tests/support/test.h"

#define NODES 5

static struct cluster_map *form(void)
{
    static const char *const names[NODES] = {"a", "b", "c", "d", "e"};
    struct formation_drive drives[NODES];
    struct formation_node nodes[NODES];
    struct formation formation = {
        .name = "sample",
        .data_pieces = 2,
        .parity_pieces = 2,
        .chunk_bytes = MIB,
        .nodes = nodes,
        .node_count = NODES,
    };
    struct cluster_map *map = NULL;
    struct error error;

    for (uint32_t i = 0; i < NODES; i++) {
        drives[i] = (struct formation_drive){.uuid = {i + 1}, .chunk_count = 100};
        nodes[i] = (struct formation_node){
            .name = names[i],
            .address = {0x0a000001 + i, 7000},
            .domain = i,
            .core_count = 1,
            .drives = &drives[i],
            .drive_count = 1,
        };
    }
    CHECK_EQ(formation_build(&formation, &map, &error), 0);
    return map;
}

const struct cluster_map *sample_map(void)
{
    static struct cluster_map *map;

    if (map == NULL) {
        map = form();
    }
    return map;
}

struct slice sample_encoded_map(void)
{
    struct slice bytes = slice_allocate(map_encoded_size(sample_map()));
    struct wire_writer writer = wire_writer(bytes.data, bytes.size);

    map_encode(sample_map(), &writer);
    return bytes;
}
