// A node with something to say reports all its broken links again and again, so a report that is
// lost needs no retry. One that is out of touch with the leader sends it through another node.
#include "base/clock.h"
#include "base/random.h"
#include "cluster/encoding.h"
#include "cluster/probe/private.h"

#define BEATS_PER_REPORT 2
#define REPORT_BYTES (16 + 5 * PROBE_LINKS_MAX)

struct arrival {
    struct probes *probes;
    uint32_t sender;
    struct link_report report;
};

uint32_t relay_leader(const struct member *member)
{
    bool is_recent = clock_now() - member->confirmed_at < member->periods.lease;
    return is_recent ? member->confirmed_leader : 0;
}

static void send_report(struct probes *probes, uint32_t node, const struct link_report *report)
{
    if (node == probes->member->stored.node) {
        arbiter_hear_report(probes, report);
        return;
    }
    uint8_t bytes[REPORT_BYTES];
    struct wire_writer arguments = wire_writer(bytes, sizeof bytes);
    wire_put_u32(&arguments, report->origin);
    wire_put_u64(&arguments, report->incarnation);
    wire_put_u32(&arguments, report->count);
    for (uint32_t i = 0; i < report->count; i++) {
        wire_put_u32(&arguments, report->links[i].node);
        wire_put_u8(&arguments, report->links[i].small_passes);
    }
    struct rpc_call call = {
        .node = node,
        .method = PROBE_METHOD_REPORT,
        .timeout = probes->member->periods.beat,
        .arguments = &arguments,
    };
    rpc_call(probes->small_lane, &call);
    rpc_call_release(&call);
}

static bool decode_report(struct wire_reader *reader, struct link_report *report)
{
    report->origin = wire_get_u32(reader);
    report->incarnation = wire_get_u64(reader);
    report->count = encoding_get_count(reader, PROBE_LINKS_MAX, sizeof(uint32_t) + 1);
    for (uint32_t i = 0; i < report->count; i++) {
        report->links[i].node = wire_get_u32(reader);
        report->links[i].small_passes = encoding_get_bool(reader);
    }
    return encoding_is_complete(reader);
}

static uint32_t leader_in_reach(const struct member *member)
{
    return member->raft_leader != 0 ? member->raft_leader : relay_leader(member);
}

// A report is passed on once at most.
static void take_in(void *argument)
{
    const struct arrival *arrival = argument;
    const struct member *member = arrival->probes->member;
    uint32_t leader = leader_in_reach(member);
    bool is_first_hand = arrival->sender == arrival->report.origin;
    if (leader == member->stored.node ||
        (leader != 0 && is_first_hand && arrival->probes->small_lane != NULL)) {
        send_report(arrival->probes, leader, &arrival->report);
    }
}

static int serve_report(void *context, struct rpc_request *request)
{
    struct arrival arrival = {.probes = context, .sender = request->peer};
    if (!decode_report(&request->arguments, &arrival.report)) {
        return -EBADMSG;
    }
    core_call(arrival.probes->member->first_core, take_in, &arrival);
    return 0;
}

// Returns 0 if no node seems worth trying.
static uint32_t choose_way(const struct probes *probes)
{
    const struct member *member = probes->member;
    const struct cluster_map *map = member_map(member);
    if (relay_leader(member) != 0) {
        return relay_leader(member);
    }
    uint32_t first = random_below(random_of_core(), map->node_count);
    uint32_t last_resort = 0;
    for (uint32_t i = 0; i < map->node_count; i++) {
        uint32_t node = (first + i) % map->node_count + 1;
        if (node == member->stored.node || !map_node(map, node)->up) {
            continue;
        }
        if (!prober_doubts(probes, node)) {
            return node;
        }
        last_resort = node;
    }
    return member->raft_leader == member->stored.node ? member->raft_leader : last_resort;
}

static struct link_report compose(const struct probes *probes)
{
    struct link_report report = {
        .origin = probes->member->stored.node,
        .incarnation = probes->member->incarnation,
    };
    for (size_t i = 0; i < PROBE_LINKS_MAX; i++) {
        const struct probed_link *link = &probes->links[i];
        if (link->is_broken) {
            report.links[report.count++] = (struct broken_link){link->node, link->small_passes};
        }
    }
    return report;
}

// Empty reports follow the last broken link, and show that a node without a leader is alive.
static void run_reports(void *argument)
{
    struct probes *probes = argument;
    const struct member *member = probes->member;
    for (;;) {
        fiber_sleep(BEATS_PER_REPORT * member->periods.beat);
        struct link_report report = compose(probes);
        if (report.count > 0 || (member->confirmed_leader != 0 && relay_leader(member) == 0)) {
            probes->reports_until = clock_now() + member->periods.lease;
        }
        uint32_t way = clock_now() < probes->reports_until ? choose_way(probes) : 0;
        // A node with a hung core stays silent here too.
        if (way != 0 && views_hung_core(member) < 0) {
            send_report(probes, way, &report);
        }
    }
}

void relay_attach(struct probes *probes, struct rpc *rpc)
{
    rpc_register(rpc, PROBE_METHOD_REPORT, serve_report, probes);
}

void relay_start(struct probes *probes)
{
    fiber_spawn(run_reports, probes);
}
