// This node's heartbeats.
//
// The leader holds a request for a lease until its next round, and the node asks again as soon as
// it has the answer. So the leader sets the pace, and always has a way to push a new map. News that
// cannot wait goes in a separate report.
#include "base/clock.h"
#include "base/memory.h"
#include "cluster/member_private.h"

#define USAGE_PERIOD (400 * MILLISECOND)

// Gathers the news of a burst, such as all shards starting, into few reports.
#define REPORTS_PER_BEAT 20

struct attempt {
    struct member *member;
    uint32_t node;
    uint64_t sequence;
};

static struct slice compose(struct member *member, uint32_t leader, bool wants_lease)
{
    uint64_t now = clock_now();
    struct heartbeat heartbeat = {
        .incarnation = member->incarnation,
        .sequence = ++member->heartbeats_sent,
        .state_id = member->stored.state_id,
        .known_version = member_map(member)->version,
        .applied_version = views_applied_version(member),
        .core_count = member->core_count,
        .lease_ms = divide_up(member->periods.lease, MILLISECOND),
        .seat = consensus_seat(member->consensus),
        .cannot_vote = consensus_cannot_save(member->consensus),
        .has_lease = now < member->lease_until,
        .wants_lease = wants_lease,
        .wants_usage =
            member->usage_received_at == 0 || now - member->usage_received_at >= USAGE_PERIOD,
    };
    reports_fill_in(member, leader, &heartbeat);
    struct slice bytes = heartbeat_encode(&heartbeat);
    heartbeat_release(&heartbeat);
    return bytes;
}

// Release `reply` whatever the result.
static bool send_heartbeat(struct member *member, uint32_t node, bool wants_lease,
                           struct heartbeat_reply *reply)
{
    *reply = (struct heartbeat_reply){0};
    struct payload request = {0};
    payload_append(&request, compose(member, node, wants_lease));
    struct slice bytes;
    int status = peers_call(&member->peers, node, CLUSTER_METHOD_HEARTBEAT, &request,
                            member->periods.failure, &bytes);
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    bool answered = status == 0 && heartbeat_reply_decode(&reader, reply);
    if (answered && reply->leader == node) {
        member->reports_holder = node;
        member->reports_held = min_u64(reply->reports_held, member->report_edition);
    }
    if (status == -EKEYREVOKED && !member->is_removed) {
        log_error("this node has been removed from the cluster, and its peers refuse it");
        member->is_removed = true;
    }
    slice_release(&bytes);
    payload_release(&request);
    return answered;
}

// Returns false if the reply's map was refused.
static bool take_in(struct member *member, const struct heartbeat_reply *reply)
{
    if (reply->map != NULL) {
        member_adopt_map(member, reply->map);
        if (member_map(member)->version < reply->map->version) {
            return false;
        }
    }
    if (reply->usage_count == member_map(member)->drive_count) {
        member->usage_received_at = clock_now();
        for (uint32_t id = 1; id <= reply->usage_count; id++) {
            member_set_usage(member, id, reply->usage[id - 1]);
        }
    }
    return true;
}

static void ask_for_lease(void *argument)
{
    struct attempt attempt = *(struct attempt *)argument;
    struct member *member = attempt.member;
    free(argument);

    uint64_t requested_at = clock_now();
    uint64_t incarnation = member->incarnation;
    struct heartbeat_reply reply;
    bool answered = send_heartbeat(member, attempt.node, true, &reply);
    bool confirmed = answered && take_in(member, &reply) && reply.confirmed;
    if (confirmed) {
        member->confirmed_leader = attempt.node;
        member->confirmed_at = clock_now();
        member->leader_to_try = attempt.node;
        if (reply.granted && incarnation == member->incarnation) {
            member->lease_until =
                max_u64(member->lease_until, requested_at + member->periods.lease);
            waitlist_wake_all(&member->deliverable);
        }
    } else if (answered && map_node(member_map(member), reply.leader) != NULL) {
        member->leader_to_try = reply.leader;
    }
    heartbeat_reply_release(&reply);

    if (member->awaited_attempt == attempt.sequence) {
        member->awaited_attempt = 0;
        member->attempt_failed = !confirmed;
        waitlist_wake_all(&member->heartbeat_due);
    }
}

static uint32_t node_after(const struct cluster_map *map, uint32_t node, bool must_vote)
{
    do {
        node = node % map->node_count + 1;
    } while (must_vote && !map_node(map, node)->voter);
    return node;
}

// Each request runs in a fiber of its own, so a silent node holds up the search only briefly.
static void attempt_and_wait(struct member *member, uint32_t node, uint64_t sequence)
{
    const struct periods *periods = &member->periods;
    uint64_t now = clock_now();
    bool is_trusted =
        node == member->confirmed_leader && now - member->confirmed_at < periods->beat;
    uint64_t deadline = now + (is_trusted ? 2 * periods->beat : periods->beat / 2);

    struct attempt attempt = {member, node, sequence};
    member->awaited_attempt = sequence;
    member->attempt_failed = false;
    fiber_spawn(ask_for_lease, memory_duplicate(&attempt, sizeof attempt));
    while (member->awaited_attempt == sequence &&
           waitlist_wait_until(&member->heartbeat_due, deadline)) {
    }
    if (member->attempt_failed) {
        waitlist_wait_until(&member->heartbeat_due, clock_now() + periods->retry);
    }
}

static void run_heartbeats(void *argument)
{
    struct member *member = argument;
    uint32_t voter = member->stored.node;
    uint32_t anyone = member->stored.node;
    uint64_t began_at = clock_now();
    for (uint64_t sequence = 1; !member->is_removed; sequence++) {
        // A node with a hung core falls silent, so that the core's shards move.
        if (views_hung_core(member) >= 0) {
            fiber_sleep(member->periods.beat);
            continue;
        }
        uint32_t node = member->leader_to_try;
        member->leader_to_try = 0;
        // After a long absence, all the voters that this node knows may have been replaced.
        bool is_lost =
            clock_now() - max_u64(began_at, member->confirmed_at) > 2 * member->periods.failure;
        if (node == 0 && is_lost && sequence % 2 == 0) {
            anyone = node_after(member_map(member), anyone, false);
            node = anyone;
        } else if (node == 0) {
            voter = node_after(member_map(member), voter, true);
            node = voter;
        }
        attempt_and_wait(member, node, sequence);
    }
}

// A report that fails is not repeated, since the next heartbeat says it all again.
static void run_reports(void *argument)
{
    struct member *member = argument;
    for (;;) {
        while (!member->has_news) {
            waitlist_wait(&member->news);
        }
        member->has_news = false;
        uint32_t leader = member->raft_leader != 0 ? member->raft_leader : member->confirmed_leader;
        if (leader != 0 && views_hung_core(member) < 0) {
            struct heartbeat_reply reply;
            send_heartbeat(member, leader, false, &reply);
            heartbeat_reply_release(&reply);
            fiber_sleep(member->periods.beat / REPORTS_PER_BEAT);
        }
    }
}

void reporter_start(struct member *member)
{
    fiber_spawn(run_heartbeats, member);
    fiber_spawn(run_reports, member);
}
