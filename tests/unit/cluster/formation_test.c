#include "cluster/stored.h"
#include "nvme/node_state.h"
#include "tests/support/memory_drive.h"
#include "tests/unit/cluster/shapes.h"

static void check_layout(uint32_t k, uint32_t m, uint32_t nodes, uint32_t domains, uint32_t cores)
{
    struct cluster_map *map = shape_map(k, m, nodes, domains, cores);
    CHECK_EQ(map->domain_count, domains);
    CHECK_EQ(map->shard_count, nodes * cores);
    CHECK(map_filesystem_named(map, "default") == map_filesystem(map, 1));
    CHECK(map_filesystem(map, 1) != NULL && map_filesystem_named(map, "other") == NULL);

    uint64_t voting_domains = 0;
    uint32_t voters = 0;
    for (uint32_t i = 0; i < nodes; i++) {
        voters += map->nodes[i].voter;
        voting_domains |= (uint64_t)map->nodes[i].voter << map->nodes[i].domain;
    }
    CHECK_EQ(voters, 2 * m + 1);
    CHECK_EQ(__builtin_popcountll(voting_domains), voters);

    uint32_t journals[SHAPE_NODES_MAX * SHAPE_DRIVES] = {0};
    for (uint32_t i = 0; i < map->shard_count; i++) {
        const struct map_shard *shard = &map->shards[i];
        uint64_t used = 0;
        for (uint32_t j = 0; j < shard->journal_set_size; j++) {
            journals[shard->journal_set[j] - 1]++;
            used |= 1ULL << map_node(map, map_drive(map, shard->journal_set[j])->node)->domain;
        }
        CHECK_EQ(__builtin_popcountll(used), 2 * m + 1);
        CHECK(used >> map_node(map, shard->owner)->domain & 1);
    }
    uint32_t mean = map->shard_count * (2 * m + 1) / map->drive_count;
    for (uint32_t i = 0; i < map->drive_count; i++) {
        CHECK(journals[i] + 1 >= mean && journals[i] <= mean + 1);
    }
    map_free(map);
}

TEST(voters_and_journals_lie_in_distinct_domains_and_spread_evenly)
{
    check_layout(4, 2, 6, 6, 1);
    check_layout(4, 2, 6, 6, 64);
    check_layout(2, 2, 5, 5, 3);
    check_layout(8, 4, 24, 12, 16);
    check_layout(16, 2, 40, 40, 64);
}

static void check_refused(const struct shape *shape, const char *cause)
{
    struct cluster_map *map = NULL;
    struct error error;
    CHECK_EQ(formation_build(&shape->formation, &map, &error), -EINVAL);
    CHECK_CONTAINS(error.message, cause);
}

TEST(impossible_shapes_are_refused_with_their_cause)
{
    struct shape shape;
    shape_init(&shape, 16, 2, 20, 6, 1);
    check_refused(&shape, "stripe 16+2 needs 18 failure domains, but the nodes are in 6");
    shape_init(&shape, 2, 2, 4, 4, 1);
    check_refused(&shape, "needs 5 failure domains");
    shape_init(&shape, 4, 2, 0, 1, 1);
    check_refused(&shape, "needs 6 failure domains");
    shape_init(&shape, 4, 5, 20, 20, 1);
    check_refused(&shape, "stripe 4+5");
    shape_init(&shape, 4, 2, 6, 6, 0);
    check_refused(&shape, "0 cores");

    shape_init(&shape, 4, 2, 6, 6, 1);
    shape.nodes[5].address = shape.nodes[0].address;
    check_refused(&shape, "node1 and node6 have the same address");
    shape.nodes[4].name = "node2";
    check_refused(&shape, "two nodes are named node2");
    shape.nodes[3].drive_count = 0;
    check_refused(&shape, "node4 has no drive");
    shape.formation.chunk_bytes = 1000;
    check_refused(&shape, "chunk");
}

DRIVE_TEST(storing_the_first_map_again_changes_nothing_and_never_covers_other_state)
{
    struct memory_drive *device = memory_drive_create(LAYOUT_DRIVE_BYTES_MIN + 32 * MIB);
    struct drive drive = test_claim_drive(&device->device, 1);
    struct node_state *state = node_state_open(&drive, 1);
    struct cluster_map *map = shape_map(4, 2, 6, 6, 2);
    struct cluster_map *loaded = NULL;
    uint32_t node = 0;
    struct error error;
    CHECK_EQ(formation_load(state, &loaded, &node, &error), -ENOENT);
    CHECK_EQ(formation_store(state, map, 7, &error), -EINVAL);
    CHECK_EQ(formation_store(state, map, 3, &error), 0);

    uint64_t writes = device->writes;
    CHECK_EQ(formation_store(state, map, 3, &error), 0);
    CHECK_EQ(formation_store(state, map, 4, &error), -EEXIST);
    map->id[0]++;
    CHECK_EQ(formation_store(state, map, 3, &error), -EEXIST);
    CHECK_EQ(device->writes, writes);
    CHECK_EQ(formation_load(state, &loaded, &node, &error), 0);
    CHECK_EQ(node, 3);
    CHECK_EQ(loaded->shard_count, 12);

    CHECK_EQ(node_state_write(state, NODE_RECORD_RAFT, "nonsense", 8), 0);
    CHECK_EQ(formation_store(state, map, 3, &error), -EIO);
    map_free(loaded);
    map_free(map);
    node_state_close(state);
    memory_drive_destroy(device);
}

DRIVE_TEST(a_node_abstains_only_if_a_witness_knows_a_past_that_it_lacks)
{
    uint64_t first = incarnation_after(0);
    uint64_t second = incarnation_after(first);
    const struct {
        struct witness witness;
        bool abstains;
    } cases[] = {
        {{0, 0, false}, false},
        {{7, first, false}, false},
        {{7, second, false}, false},
        {{7, second ^ 1, false}, true},
        {{7, incarnation_after(second), false}, true},
        {{9, first, false}, true},
        {{7, first, true}, true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct stored stored = {.state_id = 7, .incarnation = second, .seat = 1};
        stored_hear_witness(&stored, cases[i].witness);
        CHECK_EQ(stored.seat == 0, cases[i].abstains);
        CHECK(stored.incarnation == cases[i].witness.incarnation ||
              incarnation_follows(stored.incarnation, cases[i].witness.incarnation));
    }
}
