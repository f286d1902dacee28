#include "cluster/probe/cover.h"

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/test.h"

#define SMALL_NODES 10
#define SMALL_DOMAINS 5

// Returns the size of the cover, or -1 if the nodes are none or cost too many domains.
static int judge(const struct cover_problem *problem, uint32_t nodes)
{
    for (size_t i = 0; i < problem->edge_count; i++) {
        const uint32_t *ends = problem->edges[i].ends;
        if (((nodes >> ends[0] | nodes >> ends[1]) & 1) == 0) {
            return -1;
        }
    }
    uint32_t domains = 0;
    for (uint32_t i = 0; i < problem->node_count; i++) {
        uint32_t domain = problem->nodes[i].domain;
        domains |= (nodes >> i & !problem->domain_is_out[domain]) << domain;
    }
    bool fits = (uint32_t)__builtin_popcount(domains) <= problem->spare_domains;
    return fits ? __builtin_popcount(nodes) : -1;
}

TEST(it_agrees_with_trying_every_set)
{
    struct random random = {1};
    for (int round = 0; round < 2000; round++) {
        struct cover_node nodes[SMALL_NODES];
        struct cover_edge edges[12];
        bool domain_is_out[SMALL_DOMAINS] = {round % 2 == 0};
        for (uint32_t i = 0; i < SMALL_NODES; i++) {
            nodes[i] = (struct cover_node){i % SMALL_DOMAINS, random_below(&random, 8), true};
        }
        for (size_t i = 0; i < ARRAY_LENGTH(edges); i++) {
            uint32_t first = random_below(&random, SMALL_NODES);
            uint32_t second = (first + 1 + random_below(&random, SMALL_NODES - 1)) % SMALL_NODES;
            edges[i] = (struct cover_edge){.ends = {first, second}};
        }
        struct cover_problem problem = {
            .nodes = nodes,
            .node_count = SMALL_NODES,
            .edges = edges,
            .edge_count = random_below(&random, ARRAY_LENGTH(edges) + 1),
            .domain_is_out = domain_is_out,
            .domain_count = SMALL_DOMAINS,
            .spare_domains = random_below(&random, 5),
        };
        int best = -1;
        for (uint32_t set = 0; set < 1U << SMALL_NODES; set++) {
            int size = judge(&problem, set);
            best = size >= 0 && (best < 0 || size < best) ? size : best;
        }

        CHECK_EQ(cover_find(&problem), best >= 0);
        uint32_t chosen = 0;
        for (uint32_t i = 0; i < SMALL_NODES; i++) {
            chosen |= (uint32_t)nodes[i].is_chosen << i;
        }
        CHECK(best >= 0 ? judge(&problem, chosen) == best : chosen == 0);
    }
}

TEST(a_whole_domain_is_chosen_among_a_thousand_nodes)
{
    enum {
        NODES = 1000,
        DOMAINS = 40,
        LINKS = 32
    };
    struct cover_node *nodes = memory_zeroed(NODES, sizeof *nodes);
    struct cover_edge *edges = memory_zeroed(NODES * LINKS, sizeof *edges);
    size_t count = 0;
    for (uint32_t i = 0; i < NODES; i++) {
        nodes[i].domain = i % DOMAINS;
        for (uint32_t link = 1; link <= LINKS && i % DOMAINS == 7; link++) {
            edges[count++] = (struct cover_edge){.ends = {i, (i + link) % NODES}};
        }
    }
    bool domain_is_out[DOMAINS] = {0};
    CHECK(
        cover_find(&(struct cover_problem){nodes, NODES, edges, count, domain_is_out, DOMAINS, 2}));
    for (uint32_t i = 0; i < NODES; i++) {
        CHECK_EQ(nodes[i].is_chosen, i % DOMAINS == 7);
    }
    free(edges);
    free(nodes);
}
