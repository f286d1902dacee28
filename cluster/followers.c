#include "base/clock.h"
#include "base/memory.h"
#include "cluster/leader_private.h"

// In failure time-outs.
#define SURVEY_PERIOD 2
#define OFFER_PERIOD 2

static bool is_fresh(const struct leader *leader, const struct map_node *node,
                     const struct follower *follower)
{
    return has_joined(node, follower->last.incarnation) &&
           clock_now() - follower->heard_at < leader->member->periods.lease;
}

static bool is_same_or_later(uint64_t incarnation, uint64_t known)
{
    return incarnation == known || incarnation_follows(incarnation, known);
}

// A late heartbeat changes nothing. Nor does one from a node that has yet to learn, from the map in
// the reply, that it has lost its state.
static bool is_news(const struct heartbeat *heartbeat, const struct map_node *node,
                    const struct heartbeat *last)
{
    if (node->state_id != 0 && node->state_id != heartbeat->state_id && heartbeat->seat != 0) {
        return false;
    }
    if (heartbeat->incarnation == last->incarnation) {
        return heartbeat->sequence > last->sequence;
    }
    return is_same_or_later(heartbeat->incarnation, node->incarnation) &&
           incarnation_follows(heartbeat->incarnation, last->incarnation);
}

static bool has_other_drives(const struct heartbeat *a, const struct heartbeat *b)
{
    bool differs = a->drive_count != b->drive_count;
    for (uint32_t i = 0; !differs && i < a->drive_count; i++) {
        const struct heartbeat_drive *x = &a->drives[i];
        const struct heartbeat_drive *y = &b->drives[i];
        differs = x->id != y->id || x->failed != y->failed || x->slow != y->slow ||
                  x->usage.damaged != y->usage.damaged;
    }
    return differs;
}

static bool bears_on_plan(const struct heartbeat *heartbeat, const struct heartbeat *last)
{
    return heartbeat->applied_version != last->applied_version || heartbeat->seat != last->seat ||
           heartbeat->known_version != last->known_version ||
           heartbeat->cannot_vote != last->cannot_vote || heartbeat->has_lease != last->has_lease ||
           heartbeat->serving_count != last->serving_count || has_other_drives(heartbeat, last);
}

// Reports can come with every heartbeat, so those of one beat share a plan.
static void file_reports(struct leader *leader, uint32_t id, const struct heartbeat *heartbeat)
{
    struct follower *follower = &leader->followers[id - 1];
    if (heartbeat->incarnation != follower->last.incarnation) {
        follower->reports_held = 0;
    }
    if (heartbeat->reports_until == heartbeat->reports_since) {
        return;
    }
    for (uint32_t i = 0; i < heartbeat->report_count; i++) {
        ledger_file(&leader->ledger, committed_map(leader), id, &heartbeat->reports[i]);
    }
    if (heartbeat->scrub.round != 0) {
        follower->scrub = heartbeat->scrub;
    }
    if (heartbeat->reports_since <= follower->reports_held) {
        follower->reports_held = heartbeat->reports_until;
    }
    uint64_t due_at = clock_now() + leader->member->periods.beat;
    if (due_at < leader->plan_due_at) {
        leader->plan_due_at = due_at;
        waitlist_wake_all(&leader->work);
    }
}

// Takes over the heartbeat's lists if it is news.
static void hear(struct leader *leader, uint32_t id, struct heartbeat *heartbeat)
{
    struct follower *follower = &leader->followers[id - 1];
    const struct map_node *node = map_node(committed_map(leader), id);
    if (!is_news(heartbeat, node, &follower->last)) {
        return;
    }
    if (!is_fresh(leader, node, follower) || !has_joined(node, heartbeat->incarnation) ||
        bears_on_plan(heartbeat, &follower->last)) {
        leader_request_work(leader);
    }
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        const struct heartbeat_drive *report = &heartbeat->drives[i];
        const struct map_drive *drive = map_drive(committed_map(leader), report->id);
        if (drive != NULL && drive->node == id && !report->failed) {
            member_set_usage(leader->member, report->id, report->usage);
        }
    }
    file_reports(leader, id, heartbeat);
    heartbeat_release(&follower->last);
    follower->last = *heartbeat;
    heartbeat->drives = NULL;
    heartbeat->serving = NULL;
    heartbeat->reports = NULL;
    follower->heard_at = clock_now();
    probes_hear_heartbeat(leader->member->probes, id, follower->last.incarnation);
    follower->down_at = follower->heard_at + leader->member->periods.failure;
}

// The grant rests on the committed map as it is after the confirmation. Any revocation that this
// map lacks is committed later than the request, so its wait outlasts the lease.
static void consider_lease(struct leader *leader, uint32_t id, const struct heartbeat *heartbeat,
                           struct heartbeat_reply *reply)
{
    struct member *member = leader->member;
    struct cluster_map *map = committed_map(leader);
    bool urgent = heartbeat->known_version < map->version ||
                  (!heartbeat->has_lease && has_joined(map_node(map, id), heartbeat->incarnation));
    reply->confirmed = consensus_confirm(member->consensus, leader->reign, urgent,
                                         clock_now() + member->periods.lease);
    if (!reply->confirmed) {
        return;
    }
    map = committed_map(leader);
    reply->granted = has_joined(map_node(map, id), heartbeat->incarnation);
    if (heartbeat->wants_usage) {
        reply->usage = member->usage;
        reply->usage_count = map->drive_count;
    }
}

int leader_serve_heartbeat(struct leader *leader, uint32_t node, struct wire_reader *request,
                           struct payload *reply)
{
    struct heartbeat heartbeat;
    if (!heartbeat_decode(request, &heartbeat)) {
        heartbeat_release(&heartbeat);
        return -EBADMSG;
    }
    struct heartbeat_reply answer = {0};
    if (node <= leader->follower_count) {
        hear(leader, node, &heartbeat);
        if (heartbeat.wants_lease) {
            consider_lease(leader, node, &heartbeat, &answer);
        }
    }
    if (node <= leader->follower_count) {
        answer.reports_held = leader->followers[node - 1].reports_held;
    }
    // Any node passes on its map, so that one that was long away learns who the voters are now.
    struct cluster_map *newest = leader->member->current->map;
    if (newest->version < committed_map(leader)->version) {
        newest = committed_map(leader);
    }
    if (heartbeat.wants_lease && heartbeat.known_version < newest->version) {
        answer.map = newest;
    }
    answer.leader = consensus_leader(leader->member->consensus);
    payload_append(reply, heartbeat_reply_encode(&answer));
    heartbeat_release(&heartbeat);
    return 0;
}

static void mark_serving(const struct cluster_map *map, uint32_t node,
                         const struct heartbeat *heartbeat, struct shard_facts *shards)
{
    for (uint32_t i = 0; i < heartbeat->serving_count && heartbeat->has_lease; i++) {
        struct heartbeat_shard report = heartbeat->serving[i];
        if (report.shard < map->shard_count) {
            const struct map_shard *shard = &map->shards[report.shard];
            shards[report.shard].serving |=
                shard->owner == node && shard->epoch == report.epoch && !shard->releasing;
        }
    }
}

struct facts leader_facts(const struct leader *leader, const struct cluster_map *map)
{
    const struct member *member = leader->member;
    uint64_t now = clock_now();
    struct facts facts = {
        .nodes = memory_zeroed(map->node_count, sizeof *facts.nodes),
        .shards = memory_duplicate(leader->ledger.shards, map->shard_count * sizeof *facts.shards),
        .usage = member->usage,
        .leader = member->stored.node,
        .wall = max_u64(clock_wall(), 1),
        .grace_period = member->grace_period,
        .scrub_period = member->scrub_period,
        .survey_period = SURVEY_PERIOD * member->periods.failure,
        .reign_is_young = now - leader->began_at < SURVEY_PERIOD * member->periods.failure,
        .offer_is_stale = now - leader->offered_at >= OFFER_PERIOD * member->periods.failure,
    };
    for (uint32_t id = 1; id <= min_u64(map->node_count, leader->follower_count); id++) {
        const struct follower *follower = &leader->followers[id - 1];
        struct node_facts *node = &facts.nodes[id - 1];
        node->scrub = follower->scrub;
        node->fresh = is_fresh(leader, map_node(map, id), follower);
        if (has_joined(map_node(map, id), follower->last.incarnation)) {
            node->heartbeat = &follower->last;
        }
        if (node->fresh) {
            mark_serving(map, id, &follower->last, facts.shards);
        }
    }
    return facts;
}

void leader_facts_release(struct facts *facts)
{
    free(facts->nodes);
    free(facts->shards);
}

const struct ledger *leader_ledger(const struct leader *leader)
{
    return &leader->ledger;
}
