// One fiber makes all changes to the map, one at a time: it compares the map with what the nodes
// last said, and commits the difference. All that it knows besides the map dates from this reign,
// so a new leader starts every wait afresh.
#include "cluster/leader.h"

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/encoding.h"
#include "cluster/member_private.h"
#include "cluster/placement.h"

struct follower {
    struct heartbeat last; // its incarnation is 0 until the node has spoken
    uint64_t heard_at;
    uint64_t down_at;         // if it stays silent
    uint64_t vacated_at;      // while it is down: when its last lease has surely ended
    uint64_t release_version; // no older map shows all of its `releasing` shards as such
};

struct leader {
    struct member *member;
    uint64_t reign; // or 0
    struct follower *followers;
    uint32_t follower_count;
    bool has_work;
    struct waitlist work;
};

struct change {
    const struct cluster_map *before;
    const struct cluster_map *after;
};

static struct cluster_map *committed_map(const struct leader *leader)
{
    return leader->member->stored.map;
}

static void request_work(struct leader *leader)
{
    leader->has_work = true;
    waitlist_wake_all(&leader->work);
}

// Nodes could not be heard while there was no leader, but that time still counts towards their
// time-out, as long as they are left enough to find this one.
static uint64_t first_grace(const struct leader *leader, uint64_t now)
{
    const struct periods *periods = &leader->member->periods;
    uint64_t last_led_at = consensus_last_led_at(leader->member->consensus);
    if (last_led_at == 0 || now - last_led_at >= periods->failure) {
        return periods->failure;
    }
    return max_u64(periods->failure - (now - last_led_at), 4 * periods->beat);
}

static void begin_reign(struct leader *leader)
{
    const struct cluster_map *map = committed_map(leader);
    uint64_t now = clock_now();
    log_info("this node now leads the cluster, in term %llu", (unsigned long long)leader->reign);
    leader->follower_count = map->node_count;
    leader->followers = memory_zeroed(map->node_count, sizeof *leader->followers);
    for (uint32_t i = 0; i < map->node_count; i++) {
        // A node that has never joined holds no lease, but gets time to claim its shards.
        uint64_t wait = map->nodes[i].incarnation == 0
                            ? leader->member->periods.failure
                            : periods_revocation_wait(map->nodes[i].lease_ms);
        leader->followers[i] = (struct follower){
            .down_at = now + first_grace(leader, now),
            .vacated_at = now + wait,
            .release_version = map->version,
        };
    }
}

void leader_notice(struct leader *leader)
{
    uint64_t reign = consensus_reign(leader->member->consensus);
    if (reign == leader->reign) {
        return;
    }
    for (uint32_t i = 0; i < leader->follower_count; i++) {
        heartbeat_release(&leader->followers[i].last);
    }
    free(leader->followers);
    leader->followers = NULL;
    leader->follower_count = 0;
    leader->reign = reign;
    if (reign != 0) {
        begin_reign(leader);
    }
    request_work(leader);
}

static bool has_joined(const struct map_node *node, uint64_t incarnation)
{
    return node->up && node->incarnation == incarnation;
}

static bool is_fresh(const struct leader *leader, const struct map_node *node,
                     const struct follower *follower)
{
    return has_joined(node, follower->last.incarnation) &&
           clock_now() - follower->heard_at < leader->member->periods.lease;
}

const struct heartbeat *leader_fresh_heartbeat(const struct leader *leader, uint32_t node)
{
    if (node > leader->follower_count) {
        return NULL;
    }
    const struct follower *follower = &leader->followers[node - 1];
    bool fresh = is_fresh(leader, map_node(committed_map(leader), node), follower);
    return fresh ? &follower->last : NULL;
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
    if (node->state_id != 0 && node->state_id != heartbeat->state_id && !heartbeat->abstains) {
        return false;
    }
    if (heartbeat->incarnation == last->incarnation) {
        return heartbeat->sequence > last->sequence;
    }
    return is_same_or_later(heartbeat->incarnation, node->incarnation) &&
           incarnation_follows(heartbeat->incarnation, last->incarnation);
}

static bool owns_drives(const struct cluster_map *map, uint32_t node,
                        const struct heartbeat *heartbeat)
{
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        const struct map_drive *drive = map_drive(map, heartbeat->drives[i].id);
        if (drive == NULL || drive->node != node) {
            return false;
        }
    }
    return true;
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
        heartbeat->applied_version != follower->last.applied_version ||
        heartbeat->drive_count != follower->last.drive_count) {
        request_work(leader);
    }
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        member_set_usage(leader->member, heartbeat->drives[i].id, heartbeat->drives[i].usage);
    }
    heartbeat_release(&follower->last);
    follower->last = *heartbeat;
    heartbeat->drives = NULL;
    heartbeat->serving = NULL;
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
    if (heartbeat->known_version < map->version) {
        reply->map = map;
    }
    if (heartbeat->wants_usage) {
        reply->usage = member->usage;
        reply->usage_count = map->drive_count;
    }
}

int leader_serve_heartbeat(struct leader *leader, uint32_t node, struct wire_reader *request,
                           struct payload *reply)
{
    struct heartbeat heartbeat;
    if (!heartbeat_decode(request, &heartbeat) ||
        !owns_drives(committed_map(leader), node, &heartbeat)) {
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
    answer.leader = consensus_leader(leader->member->consensus);
    payload_append(reply, heartbeat_reply_encode(&answer));
    heartbeat_release(&heartbeat);
    return 0;
}

// Its shards need no wait. They stay on their cores, and a past incarnation is a dead process.
static void plan_join(struct cluster_map *map, uint32_t id, const struct heartbeat *heartbeat)
{
    struct map_node *node = &map->nodes[id - 1];
    node->up = true;
    node->incarnation = heartbeat->incarnation;
    node->state_id = heartbeat->state_id;
    node->core_count = heartbeat->core_count;
    node->lease_ms = heartbeat->lease_ms;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (map->shards[i].owner == id) {
            map->shards[i].epoch++;
            map->shards[i].releasing = false;
        }
    }
}

static bool lists_drive(const struct heartbeat *heartbeat, uint32_t drive)
{
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        if (heartbeat->drives[i].id == drive) {
            return true;
        }
    }
    return false;
}

static struct placement_node plan_node(const struct leader *leader, struct cluster_map *map,
                                       uint32_t id, uint64_t now)
{
    const struct follower *follower = &leader->followers[id - 1];
    const struct heartbeat *last = &follower->last;
    struct map_node *node = &map->nodes[id - 1];
    bool was_up = node->up;
    if (now >= follower->down_at ||
        probes_keep_out(leader->member->probes, id, last->incarnation)) {
        node->up = false;
    } else if (last->incarnation != 0 && !has_joined(node, last->incarnation)) {
        plan_join(map, id, last);
    }
    node->abstains |= last->abstains;
    return (struct placement_node){
        .can_take = is_fresh(leader, node, follower),
        .vacated = !was_up && !node->up && now >= follower->vacated_at,
        .released = has_joined(node, last->incarnation) &&
                    last->applied_version >= follower->release_version,
    };
}

static struct cluster_map *plan(const struct leader *leader, uint64_t now)
{
    struct cluster_map *map = map_copy(committed_map(leader));
    struct placement_node *nodes = memory_zeroed(map->node_count, sizeof *nodes);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        nodes[id - 1] = plan_node(leader, map, id, now);
    }
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        struct map_drive *drive = &map->drives[id - 1];
        const struct heartbeat *last = &leader->followers[drive->node - 1].last;
        if (last->incarnation != 0) {
            drive->present = lists_drive(last, id);
        }
    }
    placement_plan(map, nodes);
    free(nodes);
    return map;
}

// Starts the waits that count from a commit.
static void note_committed(struct leader *leader, const struct cluster_map *before)
{
    const struct cluster_map *map = committed_map(leader);
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct map_node *node = &map->nodes[i];
        if (before->nodes[i].up && !node->up) {
            log_warning("node %s is down", node->name);
            leader->followers[i].vacated_at = clock_now() + periods_revocation_wait(node->lease_ms);
        } else if (node->up && !has_joined(&before->nodes[i], node->incarnation)) {
            log_info("node %s is up", node->name);
        }
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (map->shards[i].releasing) {
            const struct map_shard *was = &before->shards[i];
            if (!was->releasing || was->epoch != map->shards[i].epoch) {
                leader->followers[map->shards[i].owner - 1].release_version = map->version;
            }
        }
    }
}

static void put_change(const void *subject, struct wire_writer *writer)
{
    const struct change *change = subject;
    map_encode_change(change->before, change->after, writer);
}

// Returns whether there was anything to change.
static bool reconcile(struct leader *leader, uint64_t now)
{
    struct cluster_map *after = plan(leader, now);
    struct slice change = encoding_run(put_change, &(struct change){committed_map(leader), after});
    map_free(after);
    bool has_change = change.size > 0;
    if (has_change) {
        struct cluster_map *before = map_copy(committed_map(leader));
        if (consensus_commit(leader->member->consensus, leader->reign, change)) {
            note_committed(leader, before);
        }
        map_free(before);
    }
    slice_release(&change);
    return has_change;
}

static uint64_t next_deadline(const struct leader *leader, uint64_t planned_at)
{
    const struct cluster_map *map = committed_map(leader);
    uint64_t deadline = NEVER;
    for (uint32_t i = 0; i < leader->follower_count; i++) {
        const struct follower *follower = &leader->followers[i];
        uint64_t due = map->nodes[i].up ? follower->down_at : follower->vacated_at;
        if (due > planned_at) {
            deadline = min_u64(deadline, due);
        }
    }
    return deadline;
}

// If this node itself stood still, the silence of the others proves nothing.
static void forgive_own_stall(struct leader *leader, uint64_t expected_at)
{
    const struct periods *periods = &leader->member->periods;
    const struct cluster_map *map = committed_map(leader);
    uint64_t now = clock_now();
    if (now <= expected_at + periods->beat) {
        return;
    }
    for (uint32_t i = 0; i < leader->follower_count; i++) {
        struct follower *follower = &leader->followers[i];
        if (map->nodes[i].up) {
            follower->down_at = max_u64(follower->down_at, now + periods->lease);
        }
    }
}

// It wakes at least every three beats, so that it notices a stall of its own.
static void wait_for_work(struct leader *leader, uint64_t planned_at)
{
    while (!leader->has_work && clock_now() < next_deadline(leader, planned_at)) {
        uint64_t wake_at = min_u64(next_deadline(leader, planned_at),
                                   clock_now() + 3 * leader->member->periods.beat);
        waitlist_wait_until(&leader->work, wake_at);
        forgive_own_stall(leader, wake_at);
    }
}

static void run_planner(void *argument)
{
    struct leader *leader = argument;
    for (;;) {
        leader_notice(leader);
        leader->has_work = false;
        uint64_t now = clock_now();
        if (leader->reign == 0) {
            waitlist_wait(&leader->work);
        } else if (!probes_judge(leader->member->probes)) {
            consensus_stand_aside(leader->member->consensus);
        } else if (!reconcile(leader, now)) {
            wait_for_work(leader, now);
        }
    }
}

struct leader *leader_create(struct member *member)
{
    struct leader *leader = MEMORY_NEW(struct leader);
    leader->member = member;
    return leader;
}

void leader_start(struct leader *leader)
{
    fiber_spawn(run_planner, leader);
}

void leader_request_work(struct leader *leader)
{
    request_work(leader);
}
