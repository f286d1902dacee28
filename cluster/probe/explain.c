#include <stdio.h>

#include "base/clock.h"
#include "cluster/probe/private.h"

// One of the node's broken links, by preference one that still passes small frames, since that
// tells more. Returns NULL if it has none.
static const struct cover_edge *find_edge(const struct probes *probes, uint32_t index)
{
    const struct cover_edge *found = NULL;
    for (size_t i = 0; i < probes->edge_count; i++) {
        const struct cover_edge *edge = &probes->edges[i];
        if ((edge->ends[0] == index || edge->ends[1] == index) &&
            (found == NULL || edge->small_passes)) {
            found = edge;
        }
    }
    return found;
}

static void describe(const struct cluster_map *map, const struct cover_edge *edge, char *text,
                     size_t size)
{
    snprintf(text, size,
             edge->small_passes ? "only small frames pass between %s and %s (check the MTU)"
                                : "%s and %s cannot reach each other",
             map->nodes[min_u64(edge->ends[0], edge->ends[1])].name,
             map->nodes[max_u64(edge->ends[0], edge->ends[1])].name);
}

void probes_explain(const struct probes *probes, char text[PROBE_TEXT_BYTES])
{
    const struct cluster_map *map = probes->member->stored.map;
    text[0] = '\0';
    for (uint32_t i = 0; i < probes->standing_count; i++) {
        const struct standing *standing = &probes->standings[i];
        const char *name = map->nodes[i].name;
        if (standing->verdict == VERDICT_EXCLUDED) {
            size_t size = snprintf(text, PROBE_TEXT_BYTES, "%s, which is kept out because ", name);
            describe(map, find_edge(probes, i), text + size, PROBE_TEXT_BYTES - size);
            return;
        }
        if (standing->verdict == VERDICT_HELD &&
            standing->held_until > clock_now() + probes->member->periods.lease) {
            snprintf(text, PROBE_TEXT_BYTES,
                     "%s, which keeps dropping out, to stay in touch for another %llu s", name,
                     (unsigned long long)divide_up(standing->held_until - clock_now(), SECOND));
        }
    }
    if (probes->edge_count > 0) {
        size_t size = snprintf(text, PROBE_TEXT_BYTES, "the network to be mended%s: ",
                               probes->cannot_exclude ? ", since no node can be spared" : "");
        describe(map, find_edge(probes, probes->edges[0].ends[0]), text + size,
                 PROBE_TEXT_BYTES - size);
    }
}
