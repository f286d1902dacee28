// Changes to the map are made one at a time. One fiber compares the map with what the nodes last
// said, and commits the difference; the operator's changes take turns with it.
#include "base/clock.h"
#include "base/counters.h"
#include "base/memory.h"
#include "cluster/encoding.h"
#include "cluster/leader_private.h"
#include "cluster/placement.h"
#include "nvme/node_state.h"

// While no grace period or offer runs, only the next scrub depends on the time. In failure
// time-outs.
#define QUIET_PLAN_PERIOD 60

struct change {
    const struct cluster_map *before;
    const struct cluster_map *after;
};

void leader_request_work(struct leader *leader)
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

// Covers the nodes that the map has gained, which at the start of a reign is all of them.
static void follow_new_nodes(struct leader *leader)
{
    const struct cluster_map *map = committed_map(leader);
    uint32_t known = leader->follower_count;
    uint64_t now = clock_now();
    if (known == map->node_count) {
        return;
    }
    leader->follower_count = map->node_count;
    leader->followers =
        memory_resize(leader->followers, map->node_count, sizeof *leader->followers);
    for (uint32_t i = known; i < map->node_count; i++) {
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

static void end_reign(struct leader *leader)
{
    for (uint32_t i = 0; i < leader->follower_count; i++) {
        heartbeat_release(&leader->followers[i].last);
    }
    free(leader->followers);
    leader->followers = NULL;
    leader->follower_count = 0;
    ledger_release(&leader->ledger);
}

static void begin_reign(struct leader *leader)
{
    log_info("this node now leads the cluster, in term %llu", (unsigned long long)leader->reign);
    leader->ledger = ledger_create(committed_map(leader));
    leader->began_at = clock_now();
    leader->offered_at = leader->began_at;
}

void leader_notice(struct leader *leader)
{
    uint64_t reign = consensus_reign(leader->member->consensus);
    if (reign != leader->reign) {
        end_reign(leader);
        leader->reign = reign;
        if (reign != 0) {
            begin_reign(leader);
        }
        leader_request_work(leader);
    }
    if (reign != 0) {
        follow_new_nodes(leader);
    }
}

// Its shards need no wait. They stay on their cores, and a past incarnation is a dead process.
static void plan_join(struct cluster_map *map, uint32_t id, const struct heartbeat *heartbeat)
{
    struct map_node *node = &map->nodes[id - 1];
    // An offer of a seat is to one incarnation. A voter's next one must have kept its seat.
    node->abstains |=
        node->voter && node->incarnation != heartbeat->incarnation && node->seat != heartbeat->seat;
    node->up = true;
    node->incarnation = heartbeat->incarnation;
    node->state_id = heartbeat->state_id;
    node->core_count = heartbeat->core_count;
    node->lease_ms = heartbeat->lease_ms;
    if (!node->voter) {
        node->seat = 0;
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (map->shards[i].owner == id) {
            map->shards[i].epoch++;
            map->shards[i].releasing = false;
        }
    }
}

static void plan_node(const struct leader *leader, struct cluster_map *map, uint32_t id,
                      uint64_t now)
{
    const struct follower *follower = &leader->followers[id - 1];
    const struct heartbeat *last = &follower->last;
    struct map_node *node = &map->nodes[id - 1];
    if (node->state == MAP_NODE_REMOVED || now >= follower->down_at ||
        probes_keep_out(leader->member->probes, id, last->incarnation)) {
        node->up = false;
    } else if (last->incarnation != 0 && !has_joined(node, last->incarnation)) {
        plan_join(map, id, last);
    }
}

static void plan_owners(const struct leader *leader, struct cluster_map *map,
                        const struct facts *facts, uint64_t now)
{
    struct placement_node *nodes = memory_zeroed(map->node_count, sizeof *nodes);
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct follower *follower = &leader->followers[i];
        const struct heartbeat *heartbeat = facts->nodes[i].heartbeat;
        bool was_up = committed_map(leader)->nodes[i].up;
        nodes[i] = (struct placement_node){
            .can_take = facts->nodes[i].fresh && map->nodes[i].state == MAP_NODE_IN_SERVICE,
            .vacated = !was_up && !map->nodes[i].up && now >= follower->vacated_at,
            .released =
                heartbeat != NULL && heartbeat->applied_version >= follower->release_version,
        };
    }
    placement_plan(map, nodes);
    free(nodes);
}

// Returns a voter that should lead instead, or 0.
static uint32_t plan(const struct leader *leader, struct cluster_map *map, uint64_t now)
{
    for (uint32_t id = 1; id <= map->node_count; id++) {
        plan_node(leader, map, id, now);
    }
    struct facts facts = leader_facts(leader, map);
    plan_finish_journal_moves(map, &facts);
    plan_drives(map, &facts);
    plan_impairments(map, &facts);
    plan_scrub(map, &facts);
    plan_homes(map, &facts);
    plan_owners(leader, map, &facts, now);
    plan_journal_moves(committed_map(leader), map, &facts);
    uint32_t successor = plan_voters(map, &facts);
    plan_removals(map, &facts);
    leader_facts_release(&facts);
    return successor;
}

static void log_changes(const struct cluster_map *before, const struct cluster_map *map)
{
    static const char *const states[] = {
        [MAP_DRIVE_IN_SERVICE] = "in service",
        [MAP_DRIVE_DRAINING] = "draining",
        [MAP_DRIVE_LOST] = "lost",
        [MAP_DRIVE_REMOVED] = "removed",
    };
    for (uint32_t i = 0; i < before->node_count; i++) {
        const struct map_node *was = &before->nodes[i];
        const struct map_node *node = &map->nodes[i];
        if (was->state != node->state && node->state == MAP_NODE_REMOVED) {
            log_info("node %s is removed", node->name);
        } else if (was->up && !node->up) {
            log_warning("node %s is down", node->name);
        } else if (node->up && !has_joined(was, node->incarnation)) {
            log_info("node %s is up", node->name);
        }
        if (was->voter != node->voter) {
            log_info("node %s %s", node->name, node->voter ? "now votes" : "no longer votes");
        }
    }
    for (uint32_t i = 0; i < before->drive_count; i++) {
        const struct map_drive *drive = &map->drives[i];
        if (before->drives[i].state != drive->state || before->drives[i].node != drive->node) {
            log_info("drive %u, in node %s, is %s", i + 1, map_node(map, drive->node)->name,
                     states[drive->state]);
        }
    }
}

// Starts the waits that count from a commit.
static void note_committed(struct leader *leader, const struct cluster_map *before)
{
    const struct cluster_map *map = committed_map(leader);
    for (uint32_t i = 0; i < before->node_count; i++) {
        const struct map_node *node = &map->nodes[i];
        if (before->nodes[i].up && !node->up) {
            leader->followers[i].vacated_at = clock_now() + periods_revocation_wait(node->lease_ms);
        }
        counter_add(COUNTER_NEW_VOTERS, node->voter && !before->nodes[i].voter);
        if (node->seat > before->nodes[i].seat) {
            leader->offered_at = clock_now();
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

// Returns 1 once `after` is committed, 0 if it changes nothing, and -EAGAIN if the reign is over.
static int commit(struct leader *leader, struct cluster_map *after)
{
    plan_stamp_drives(committed_map(leader), after);
    struct slice change = encoding_run(put_change, &(struct change){committed_map(leader), after});
    int result = 0;
    if (change.size > 0) {
        struct cluster_map *before = map_copy(committed_map(leader));
        result = consensus_commit(leader->member->consensus, leader->reign, change) ? 1 : -EAGAIN;
        if (result == 1) {
            log_changes(before, committed_map(leader));
            note_committed(leader, before);
        }
        map_free(before);
    }
    slice_release(&change);
    return result;
}

static bool has_timers(const struct cluster_map *map)
{
    bool found = false;
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct map_node *node = &map->nodes[i];
        found |= node->down_at != 0 || node->state == MAP_NODE_DRAINING ||
                 (node->seat != 0 && !node->voter);
    }
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        found |= !map_drive_is_up(map, id) && map_drive(map, id)->state != MAP_DRIVE_REMOVED;
    }
    return found;
}

// Returns whether there was anything to do.
static bool reconcile(struct leader *leader, uint64_t now)
{
    struct cluster_map *after = map_copy(committed_map(leader));
    uint32_t successor = plan(leader, after, now);
    leader->plan_due_at =
        now + leader->member->periods.failure * (has_timers(after) ? 1 : QUIET_PLAN_PERIOD);
    bool has_changed = commit(leader, after) != 0;
    if (!has_changed && successor != 0) {
        log_info("this node hands over the lead, since it is to give up its vote");
        consensus_hand_over(leader->member->consensus, leader->reign,
                            map_node(after, successor)->seat);
    }
    map_free(after);
    return has_changed || successor != 0;
}

static int check_size(const struct leader *leader, const struct cluster_map *map,
                      struct error *error)
{
    size_t size = map_encoded_size(map);
    size_t capacity = node_state_capacity(leader->member->stored.state, NODE_RECORD_RAFT);
    if (size > map_encoded_size(committed_map(leader)) && MAP_STORED_COPIES * size > capacity) {
        return error_set(error, -ENOSPC,
                         "the cluster map would outgrow the %zu bytes that drives reserve for it",
                         capacity);
    }
    return 0;
}

static int edit(struct leader *leader, const struct cluster_change *change, uint64_t request,
                struct error *error)
{
    struct cluster_map *after = map_copy(committed_map(leader));
    struct facts facts = leader_facts(leader, committed_map(leader));
    int status = plan_edit(after, &facts, change, request, error);
    if (status == 0) {
        status = plan_check_room(committed_map(leader), after, &facts, error);
    }
    leader_facts_release(&facts);
    if (status == 0) {
        status = check_size(leader, after, error);
    }
    if (status == 0 && commit(leader, after) < 0) {
        status = -EAGAIN;
    }
    map_free(after);
    return status;
}

// The confirmation keeps a deposed leader from judging a change by an old map.
int leader_change(struct leader *leader, const struct cluster_change *change, uint64_t request,
                  struct error *error)
{
    struct member *member = leader->member;
    uint64_t reign = leader->reign;
    if (reign == 0 || !consensus_confirm(member->consensus, reign, true,
                                         clock_now() + member->periods.election)) {
        return -EAGAIN;
    }
    mutex_lock(&leader->editing);
    leader_notice(leader);
    int status = leader->reign == reign ? edit(leader, change, request, error) : -EAGAIN;
    mutex_unlock(&leader->editing);
    leader_request_work(leader);
    return status;
}

static uint64_t next_deadline(const struct leader *leader, uint64_t planned_at)
{
    const struct cluster_map *map = committed_map(leader);
    uint64_t deadline = leader->plan_due_at;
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

// Returns whether there may be more to do at once.
static bool take_turn(struct leader *leader, uint64_t now)
{
    leader_notice(leader);
    leader->has_work = false;
    if (leader->reign == 0) {
        return false;
    }
    if (!probes_judge(leader->member->probes)) {
        consensus_stand_aside(leader->member->consensus);
        return true;
    }
    return reconcile(leader, now);
}

static void run_planner(void *argument)
{
    struct leader *leader = argument;
    for (;;) {
        mutex_lock(&leader->editing);
        uint64_t now = clock_now();
        bool has_more = take_turn(leader, now);
        mutex_unlock(&leader->editing);
        if (has_more) {
            // The operator's changes get their turn.
            fiber_yield();
        } else if (leader->reign == 0) {
            waitlist_wait(&leader->work);
        } else {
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
