// Keeping a node out is marking it down, so nothing here bears on safety.
#include <string.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/memory.h"
#include "cluster/leader.h"
#include "cluster/probe/private.h"

// A node may go down this often before it is held. Each further fall doubles the hold.
#define FREE_FALLS 2
#define HOLD_DOUBLINGS_MAX 4

// In failure time-outs.
#define FIRST_HOLD 2
#define UPTIME_PER_PARDON 30
#define BETWEEN_HANDOVERS 3

// A node that is down already is the first choice, and a voter or the leader the last.
#define RELUCTANCE_UP 4
#define RELUCTANCE_LEADER 2
#define RELUCTANCE_VOTER 1

static const struct cluster_map *map_of(const struct probes *probes)
{
    return probes->member->stored.map;
}

static void count_falls(struct standing *standing, const struct map_node *node,
                        const struct periods *periods)
{
    uint64_t now = clock_now();
    if (node->incarnation != standing->mapped_incarnation) {
        standing->falls = 0;
    } else if (standing->was_up && !node->up) {
        standing->falls = min_u64(standing->falls + 1, FREE_FALLS + 1 + HOLD_DOUBLINGS_MAX);
    }
    if (!node->up || standing->falls == 0) {
        standing->forgiven_at = now;
    } else if (now - standing->forgiven_at >= UPTIME_PER_PARDON * periods->failure) {
        standing->falls--;
        standing->forgiven_at = now;
    }
    standing->mapped_incarnation = node->incarnation;
    standing->was_up = node->up;
}

static void forget_reign(struct probes *probes)
{
    for (uint32_t i = 0; i < probes->standing_count; i++) {
        struct standing *standing = &probes->standings[i];
        free(standing->report);
        standing->report = NULL;
        standing->heard_at = 0;
        standing->excluded_at = 0;
        standing->verdict = VERDICT_FREE;
    }
    probes->edge_count = 0;
    probes->broken_since = 0;
}

// Returns whether this node leads.
static bool catch_up(struct probes *probes)
{
    const struct member *member = probes->member;
    if (member->consensus == NULL) {
        return false;
    }
    uint32_t count = map_of(probes)->node_count;
    if (count > probes->standing_count) {
        probes->standings = memory_resize(probes->standings, count, sizeof *probes->standings);
        memset(&probes->standings[probes->standing_count], 0,
               (count - probes->standing_count) * sizeof *probes->standings);
        probes->standing_count = count;
    }
    uint64_t reign = consensus_reign(member->consensus);
    if (reign != probes->reign) {
        forget_reign(probes);
        probes->reign = reign;
        probes->reign_began_at = clock_now();
    }
    return reign != 0;
}

static bool is_alive(const struct probes *probes, const struct standing *standing)
{
    return standing->heard_at != 0 &&
           clock_now() - standing->heard_at < probes->member->periods.failure;
}

static bool reign_is_young(const struct probes *probes)
{
    return clock_now() - probes->reign_began_at < probes->member->periods.lease;
}

void probes_hear_heartbeat(struct probes *probes, uint32_t node, uint64_t incarnation)
{
    if (!catch_up(probes) || map_node(map_of(probes), node) == NULL) {
        return;
    }
    struct standing *standing = &probes->standings[node - 1];
    if (!is_alive(probes, standing) || incarnation != standing->incarnation) {
        standing->heard_since = clock_now();
    }
    standing->incarnation = incarnation;
    standing->heard_at = clock_now();
}

void arbiter_hear_report(struct probes *probes, const struct link_report *report)
{
    const struct map_node *origin = map_node(map_of(probes), report->origin);
    if (!catch_up(probes) || origin == NULL || origin->incarnation != report->incarnation) {
        return;
    }
    probes_hear_heartbeat(probes, report->origin, report->incarnation);
    struct standing *standing = &probes->standings[report->origin - 1];
    free(standing->report);
    standing->report = memory_duplicate(report, sizeof *report);
    standing->reported_at = clock_now();
}

// What is said of a node that has just come back may date from its absence, unless small frames
// passed. One that was there when the reign began is taken to have been there before.
static bool can_be_judged(const struct probes *probes, uint32_t node, struct broken_link link)
{
    if (map_node(map_of(probes), node) == NULL) {
        return false;
    }
    const struct periods *periods = &probes->member->periods;
    const struct standing *standing = &probes->standings[node - 1];
    return is_alive(probes, standing) &&
           (link.small_passes || standing->heard_since - probes->reign_began_at < periods->lease ||
            clock_now() - standing->heard_since >= periods->failure);
}

static void collect_edges(struct probes *probes)
{
    free(probes->edges);
    probes->edges = NULL;
    probes->edge_count = 0;
    for (uint32_t node = 1; node <= probes->standing_count; node++) {
        const struct standing *standing = &probes->standings[node - 1];
        if (standing->report == NULL ||
            clock_now() - standing->reported_at >= probes->member->periods.failure) {
            continue;
        }
        for (uint32_t i = 0; i < standing->report->count; i++) {
            struct broken_link link = standing->report->links[i];
            if (link.node != node && can_be_judged(probes, node, link) &&
                can_be_judged(probes, link.node, link)) {
                probes->edges =
                    memory_grow(probes->edges, probes->edge_count, sizeof *probes->edges);
                probes->edges[probes->edge_count++] =
                    (struct cover_edge){{node - 1, link.node - 1}, link.small_passes};
            }
        }
    }
    if (probes->edge_count == 0) {
        probes->broken_since = 0;
    } else if (probes->broken_since == 0) {
        probes->broken_since = clock_now();
    }
}

// A new leader has yet to hear from most nodes.
static bool is_silent(const struct probes *probes, uint32_t node)
{
    return !is_alive(probes, &probes->standings[node - 1]) &&
           !(reign_is_young(probes) && map_node(map_of(probes), node)->up);
}

// Marks the domains that are out whatever is decided here.
static bool *find_domains_out(const struct probes *probes)
{
    const struct cluster_map *map = map_of(probes);
    bool *is_out = memory_zeroed(map->domain_count, sizeof *is_out);
    for (uint32_t i = 0; i < map->drive_count; i++) {
        const struct map_drive *drive = &map->drives[i];
        if (drive->state != MAP_DRIVE_REMOVED) {
            is_out[map_node(map, drive->node)->domain] |= !drive->present ||
                                                          probes->member->usage[i].damaged ||
                                                          is_silent(probes, drive->node);
        }
    }
    return is_out;
}

static uint32_t count_set(const bool *flags, uint32_t count)
{
    uint32_t set = 0;
    for (uint32_t i = 0; i < count; i++) {
        set += flags[i];
    }
    return set;
}

static struct cover_node *choose_culprits(struct probes *probes, const bool *domain_is_out)
{
    const struct cluster_map *map = map_of(probes);
    struct cover_node *nodes = memory_zeroed(map->node_count, sizeof *nodes);
    for (uint32_t i = 0; i < map->node_count; i++) {
        nodes[i].domain = map->nodes[i].domain;
        nodes[i].reluctance = RELUCTANCE_UP * map->nodes[i].up +
                              RELUCTANCE_LEADER * (i + 1 == probes->member->stored.node) +
                              RELUCTANCE_VOTER * map->nodes[i].voter;
    }
    uint32_t out = count_set(domain_is_out, map->domain_count);
    probes->cannot_exclude = !cover_find(&(struct cover_problem){
        .nodes = nodes,
        .node_count = map->node_count,
        .edges = probes->edges,
        .edge_count = probes->edge_count,
        .domain_is_out = domain_is_out,
        .domain_count = map->domain_count,
        .spare_domains = map->parity_pieces - min_u64(out, map->parity_pieces),
    });
    return nodes;
}

// Until when a node that is down stays so, if nothing more goes wrong with it.
static uint64_t end_of_hold(const struct probes *probes, const struct standing *standing)
{
    const struct periods *periods = &probes->member->periods;
    // An earlier leader may have had its reasons, which the nodes are about to report again.
    uint64_t end = probes->reign_began_at + periods->lease;
    if (standing->falls > FREE_FALLS) {
        uint64_t hold = FIRST_HOLD * periods->failure << (standing->falls - FREE_FALLS - 1);
        end = max_u64(end, max_u64(standing->heard_since, standing->excluded_at) + hold);
    }
    return end;
}

static void set_verdict(struct probes *probes, struct standing *standing, enum verdict verdict)
{
    probes->verdicts_changed |= verdict != standing->verdict;
    standing->verdict = verdict;
}

// The first reports seldom show the whole fault, so a node that is up gets a moment's grace.
static void exclude(struct probes *probes, struct cover_node *culprits, bool *domain_is_out)
{
    const struct cluster_map *map = map_of(probes);
    bool is_settled = clock_now() - probes->broken_since >= probes->member->periods.lease;
    probes->leader_is_culprit = false;
    for (uint32_t i = 0; i < map->node_count; i++) {
        if (i + 1 == probes->member->stored.node) {
            probes->leader_is_culprit = culprits[i].is_chosen && is_settled;
            culprits[i].is_chosen &= !map->nodes[i].up;
        }
        culprits[i].is_chosen &= is_settled || !map->nodes[i].up;
        if (culprits[i].is_chosen) {
            counter_add(COUNTER_EXCLUSIONS, probes->standings[i].verdict != VERDICT_EXCLUDED);
            set_verdict(probes, &probes->standings[i], VERDICT_EXCLUDED);
            probes->standings[i].excluded_at = clock_now();
            domain_is_out[map->nodes[i].domain] = true;
        }
    }
}

// Holds end early where the cluster cannot do without the node.
static void hold(struct probes *probes, const struct cover_node *culprits, bool *domain_is_out)
{
    const struct cluster_map *map = map_of(probes);
    uint32_t out = count_set(domain_is_out, map->domain_count);
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct map_node *node = &map->nodes[i];
        struct standing *standing = &probes->standings[i];
        if (culprits[i].is_chosen) {
            continue;
        }
        standing->held_until = end_of_hold(probes, standing);
        uint32_t out_if_held = out + !domain_is_out[node->domain];
        bool is_held = !node->up && is_alive(probes, standing) &&
                       standing->incarnation == node->incarnation &&
                       clock_now() < standing->held_until && out_if_held <= map->parity_pieces;
        set_verdict(probes, standing, is_held ? VERDICT_HELD : VERDICT_FREE);
        if (is_held) {
            domain_is_out[node->domain] = true;
            out = out_if_held;
        }
    }
}

static void judge(struct probes *probes)
{
    collect_edges(probes);
    bool *domain_is_out = find_domains_out(probes);
    struct cover_node *culprits = choose_culprits(probes, domain_is_out);
    exclude(probes, culprits, domain_is_out);
    hold(probes, culprits, domain_is_out);
    free(culprits);
    free(domain_is_out);
}

static bool should_stand_aside(const struct probes *probes)
{
    uint64_t pause = BETWEEN_HANDOVERS * probes->member->periods.failure;
    return probes->leader_is_culprit &&
           (probes->stood_aside_at == 0 || clock_now() - probes->stood_aside_at >= pause);
}

bool probes_judge(struct probes *probes)
{
    if (!catch_up(probes)) {
        return true;
    }
    judge(probes);
    probes->verdicts_changed = false;
    if (!should_stand_aside(probes)) {
        return true;
    }
    log_warning("this node hands over the lead, since its own links are broken");
    probes->stood_aside_at = clock_now();
    return false;
}

bool probes_keep_out(const struct probes *probes, uint32_t node, uint64_t incarnation)
{
    if (node > probes->standing_count) {
        return false;
    }
    const struct standing *standing = &probes->standings[node - 1];
    return standing->verdict != VERDICT_FREE && standing->incarnation == incarnation;
}

void arbiter_tick(struct probes *probes)
{
    bool leads = catch_up(probes);
    for (uint32_t i = 0; i < probes->standing_count; i++) {
        count_falls(&probes->standings[i], &map_of(probes)->nodes[i], &probes->member->periods);
    }
    if (!leads) {
        return;
    }
    judge(probes);
    if (probes->verdicts_changed || should_stand_aside(probes)) {
        leader_request_work(probes->member->leader);
    }
}
