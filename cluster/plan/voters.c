// Replacing voters, one change of Raft's configuration at a time.
//
// A node becomes a voter in two entries. The first offers it a seat, which is a Raft id that was
// never used. Once it reports that it has taken the seat, the second makes it count.
#include "base/memory.h"
#include "cluster/plan/plan.h"

struct bench {
    uint32_t count;
    uint32_t working;   // heard from lately, and not abstaining
    uint32_t kept;      // those that should stay
    bool *has_kept;     // by domain
    uint32_t abstainer; // a voter that has lost its state, or 0
    uint32_t absentee;  // one that is down and no longer awaited, or 0
    uint32_t misfit;    // one that is draining, or is the second in its domain, or 0
};

static bool is_working(const struct cluster_map *map, const struct facts *facts, uint32_t id)
{
    const struct map_node *node = map_node(map, id);
    return node->voter && !node->abstains && facts->nodes[id - 1].fresh &&
           !facts->nodes[id - 1].heartbeat->cannot_vote;
}

static void check_seat(struct cluster_map *map, const struct facts *facts, uint32_t id)
{
    struct map_node *node = &map->nodes[id - 1];
    const struct heartbeat *heartbeat = facts->nodes[id - 1].heartbeat;
    // An older heartbeat may date from before the node took its seat.
    if (node->voter && heartbeat != NULL && heartbeat->known_version >= map->version) {
        node->abstains |= heartbeat->seat != node->seat;
    }
}

// A voter that cannot save is as good as down.
static bool is_given_up(struct map_node *node, const struct heartbeat *heartbeat,
                        const struct facts *facts)
{
    if (node->up && (heartbeat == NULL || !heartbeat->cannot_vote)) {
        node->down_at = 0;
        return false;
    }
    return plan_time_away(&node->down_at, facts) >= facts->grace_period ||
           node->state != MAP_NODE_IN_SERVICE;
}

static struct bench survey_bench(struct cluster_map *map, const struct facts *facts)
{
    struct bench bench = {.has_kept = memory_zeroed(map->domain_count, sizeof *bench.has_kept)};
    for (uint32_t id = 1; id <= map->node_count; id++) {
        struct map_node *node = &map->nodes[id - 1];
        check_seat(map, facts, id);
        if (!node->voter) {
            continue;
        }
        bench.count++;
        bench.working += is_working(map, facts, id);
        if (node->abstains) {
            bench.abstainer = id;
        } else if (is_given_up(node, facts->nodes[id - 1].heartbeat, facts)) {
            bench.absentee = id;
        } else if (node->state != MAP_NODE_IN_SERVICE || bench.has_kept[node->domain]) {
            bench.misfit = id;
        } else {
            bench.has_kept[node->domain] = true;
            bench.kept++;
        }
    }
    return bench;
}

// A voter must be able to store its vote.
static bool has_working_drive(const struct heartbeat *heartbeat)
{
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        if (!heartbeat->drives[i].failed) {
            return true;
        }
    }
    return false;
}

// Prefers the node that has been offered a seat, and withdraws an offer that is of no more use.
static uint32_t choose_candidate(struct cluster_map *map, const struct facts *facts,
                                 const struct bench *bench)
{
    uint32_t best = 0;
    for (uint32_t id = 1; id <= map->node_count; id++) {
        struct map_node *node = &map->nodes[id - 1];
        const struct node_facts *known = &facts->nodes[id - 1];
        if (node->voter) {
            continue;
        }
        bool fits = bench->kept <= 2 * map->parity_pieces && known->fresh &&
                    node->state == MAP_NODE_IN_SERVICE && !bench->has_kept[node->domain] &&
                    has_working_drive(known->heartbeat) && !known->heartbeat->cannot_vote;
        if (node->seat != 0 &&
            (!fits || (facts->offer_is_stale && known->heartbeat->seat != node->seat))) {
            node->seat = 0;
        } else if (fits && (best == 0 || node->seat != 0)) {
            best = id;
        }
    }
    return best;
}

// The voter to lose when there is one too many, or 0.
static uint32_t choose_surplus(const struct cluster_map *map, const struct facts *facts,
                               const struct bench *bench)
{
    if (bench->absentee != 0 || bench->misfit != 0) {
        return bench->absentee != 0 ? bench->absentee : bench->misfit;
    }
    uint32_t surplus = 0;
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (map_node(map, id)->voter && id != facts->leader &&
            (surplus == 0 || is_working(map, facts, surplus))) {
            surplus = id;
        }
    }
    return surplus;
}

static uint32_t choose_successor(const struct cluster_map *map, const struct facts *facts)
{
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (id != facts->leader && is_working(map, facts, id) &&
            map_node(map, id)->state == MAP_NODE_IN_SERVICE) {
            return id;
        }
    }
    return 0;
}

// Returns as plan_voters() does. The rest must be able to commit the change.
static uint32_t unseat(struct cluster_map *map, const struct facts *facts,
                       const struct bench *bench, uint32_t id)
{
    if (bench->working - is_working(map, facts, id) <= (bench->count - 1) / 2) {
        return 0;
    }
    if (id == facts->leader) {
        return choose_successor(map, facts);
    }
    struct map_node *node = &map->nodes[id - 1];
    node->voter = false;
    node->abstains = false;
    node->seat = 0;
    node->down_at = 0;
    return 0;
}

// A voter that does not work goes before its successor comes, and one that works goes after, so
// that no step lessens the failures that the quorum can bear. One that is merely down stays until
// it has a successor, since it may return.
static uint32_t take_step(struct cluster_map *map, const struct facts *facts,
                          const struct bench *bench)
{
    uint32_t wanted = 2 * map->parity_pieces + 1;
    uint32_t id = choose_candidate(map, facts, bench);
    if (bench->abstainer != 0 && (bench->count >= wanted || id == 0)) {
        return unseat(map, facts, bench, bench->abstainer);
    }
    if (bench->count > wanted) {
        return unseat(map, facts, bench, choose_surplus(map, facts, bench));
    }
    if (id == 0) {
        return 0;
    }
    struct map_node *candidate = &map->nodes[id - 1];
    if (candidate->seat == 0) {
        candidate->seat = seat_of(id, map->version + 1);
    } else if (facts->nodes[id - 1].heartbeat->seat != candidate->seat) {
        return 0;
    } else if (bench->count == wanted && bench->absentee != 0) {
        return unseat(map, facts, bench, bench->absentee);
    } else if (bench->working + 1 > (bench->count + 1) / 2) {
        candidate->voter = true;
    }
    return 0;
}

uint32_t plan_voters(struct cluster_map *map, const struct facts *facts)
{
    struct bench bench = survey_bench(map, facts);
    uint32_t successor = take_step(map, facts, &bench);
    free(bench.has_kept);
    return successor;
}

int32_t plan_spare_voters(const struct cluster_map *map, const struct facts *facts)
{
    uint32_t *votes = memory_zeroed(map->domain_count, sizeof *votes);
    int32_t spare_votes = -(int32_t)(map_voters(map).count / 2 + 1);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        votes[map_node(map, id)->domain] += is_working(map, facts, id);
        spare_votes += is_working(map, facts, id);
    }
    // The domains with the most votes fail first.
    int32_t spare_domains = -1;
    for (; spare_votes >= 0; spare_domains++) {
        uint32_t most = 0;
        for (uint32_t i = 1; i < map->domain_count; i++) {
            most = votes[i] > votes[most] ? i : most;
        }
        spare_votes -= (int32_t)votes[most];
        votes[most] = 0;
    }
    free(votes);
    return spare_domains;
}
