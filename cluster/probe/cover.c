// Branch and bound. A cover holds either the node with the most open edges or all its neighbours,
// and the first of these is tried first, so the first cover found is the greedy one.
#include "cluster/probe/cover.h"

#include <string.h>

#include "base/memory.h"

// In edges and nodes looked at.
#define WORK_MAX 2000000

// One more node outweighs any sum of reluctances.
#define NODE_COST ((uint64_t)1 << 32)

struct search {
    const struct cover_problem *problem;
    uint32_t *degrees;
    bool *is_taken;
    uint32_t *taken; // in order
    uint32_t taken_count;
    uint32_t *taken_in_domain;
    uint32_t domains_spent;
    uint64_t cost;
    uint64_t best_cost;
    uint64_t work;
};

static void take(struct search *search, uint32_t index)
{
    const struct cover_node *node = &search->problem->nodes[index];
    search->is_taken[index] = true;
    search->taken[search->taken_count++] = index;
    search->cost += NODE_COST + node->reluctance;
    if (search->taken_in_domain[node->domain]++ == 0) {
        search->domains_spent += !search->problem->domain_is_out[node->domain];
    }
}

static void put_back_down_to(struct search *search, uint32_t count)
{
    while (search->taken_count > count) {
        uint32_t index = search->taken[--search->taken_count];
        const struct cover_node *node = &search->problem->nodes[index];
        search->is_taken[index] = false;
        search->cost -= NODE_COST + node->reluctance;
        if (--search->taken_in_domain[node->domain] == 0) {
            search->domains_spent -= !search->problem->domain_is_out[node->domain];
        }
    }
}

// Returns false if no edge is open.
static bool find_busiest(struct search *search, uint32_t *busiest)
{
    const struct cover_problem *problem = search->problem;
    search->work += problem->edge_count + problem->node_count;
    memset(search->degrees, 0, problem->node_count * sizeof *search->degrees);
    uint32_t most = 0;
    for (size_t i = 0; i < problem->edge_count; i++) {
        const uint32_t *ends = problem->edges[i].ends;
        if (search->is_taken[ends[0]] || search->is_taken[ends[1]]) {
            continue;
        }
        for (size_t side = 0; side < 2; side++) {
            if (++search->degrees[ends[side]] > most) {
                most++;
                *busiest = ends[side];
            }
        }
    }
    return most > 0;
}

static void take_neighbours(struct search *search, uint32_t index)
{
    for (size_t i = 0; i < search->problem->edge_count; i++) {
        const uint32_t *ends = search->problem->edges[i].ends;
        uint32_t other = ends[0] == index ? ends[1] : ends[0];
        if ((ends[0] == index || ends[1] == index) && !search->is_taken[other]) {
            take(search, other);
        }
    }
}

// Each level takes a node and does work, so the depth is below the square root of WORK_MAX.
static void explore(struct search *search)
{
    const struct cover_problem *problem = search->problem;
    if (search->domains_spent > problem->spare_domains || search->cost >= search->best_cost ||
        search->work > WORK_MAX) {
        return;
    }
    uint32_t busiest = 0;
    if (!find_busiest(search, &busiest)) {
        search->best_cost = search->cost;
        for (uint32_t i = 0; i < problem->node_count; i++) {
            problem->nodes[i].is_chosen = search->is_taken[i];
        }
        return;
    }
    uint32_t count = search->taken_count;
    take(search, busiest);
    explore(search);
    put_back_down_to(search, count);
    take_neighbours(search, busiest);
    explore(search);
    put_back_down_to(search, count);
}

bool cover_find(const struct cover_problem *problem)
{
    struct search search = {
        .problem = problem,
        .degrees = memory_zeroed(problem->node_count, sizeof(uint32_t)),
        .is_taken = memory_zeroed(problem->node_count, sizeof(bool)),
        .taken = memory_zeroed(problem->node_count, sizeof(uint32_t)),
        .taken_in_domain = memory_zeroed(problem->domain_count, sizeof(uint32_t)),
        .best_cost = UINT64_MAX,
    };
    for (uint32_t i = 0; i < problem->node_count; i++) {
        problem->nodes[i].is_chosen = false;
    }
    explore(&search);
    free(search.degrees);
    free(search.is_taken);
    free(search.taken);
    free(search.taken_in_domain);
    return search.best_cost != UINT64_MAX;
}
