// A probe is two echoes at once, one empty and one of several full frames each way. A link is
// probed when a call on it has failed, and otherwise in a slow rotation.
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "cluster/probe/private.h"

#define LARGE_BYTES (32 * KIB)
#define SMALL_LANE 1
#define LARGE_LANE 2

// A link is broken after this many failures in a row, if they span the failure time-out.
#define FAILURES_TO_BREAK 3
#define SUSPECTS_PER_BEAT 4

struct echo {
    const struct probed_link *link;
    bool is_large;
    bool passed;
};

static int serve_echo(void *context, struct rpc_request *request)
{
    struct probes *probes = context;
    if (wire_get_u8(&request->arguments) != 0) {
        atomic_store(&probes->is_doubted, true);
    }
    payload_append_range(&request->reply_payload, &request->payload, 0, request->payload.size);
    return 0;
}

static void send_echo(void *argument)
{
    struct echo *echo = argument;
    const struct probes *probes = echo->link->probes;
    struct rpc *lane = echo->is_large ? probes->large_lane : probes->small_lane;
    uint8_t doubts;
    struct wire_writer arguments = wire_writer(&doubts, sizeof doubts);
    wire_put_u8(&arguments, echo->link->failures > 0);
    struct payload filler = {.size = LARGE_BYTES, .count = 1, .few = {probes->filler}};
    struct rpc_call call = {
        .node = echo->link->node,
        .method = PROBE_METHOD_ECHO,
        .timeout = probes->member->periods.failure / FAILURES_TO_BREAK,
        .arguments = &arguments,
        .payload = echo->is_large ? &filler : NULL,
    };
    int status = rpc_call(lane, &call);
    rpc_call_release(&call);
    echo->passed = !rpc_is_transport_error(status) || status == -EBUSY;
    // TCP backs off on a stalled connection, and would be slow to show that the link is mended.
    if (status == -ETIMEDOUT) {
        rpc_disconnect(lane, call.node);
    }
}

static void note_result(struct probed_link *link, uint64_t began_at, bool small, bool large)
{
    const struct member *member = link->probes->member;
    const struct map_node *peer = map_node(member_map(member), link->node);
    link->failures = large ? 0 : link->failures + 1;
    link->small_passes = small;
    if (link->failures == 1) {
        link->failing_since = began_at;
    }
    bool was_broken = link->is_broken;
    link->is_broken = link->failures >= FAILURES_TO_BREAK &&
                      clock_now() - link->failing_since >= member->periods.failure;
    if (link->is_broken && !was_broken && peer->up) {
        log_warning(small ? "only small frames pass to and from %s: check the MTU"
                          : "cannot reach %s",
                    peer->name);
    }
    bool is_pressing = !large && peer->up;
    link->rests_until = began_at + (is_pressing ? member->periods.beat : member->periods.lease);
}

static void run_probe(void *argument)
{
    struct probed_link *link = argument;
    uint64_t began_at = clock_now();
    struct echo echoes[] = {{.link = link}, {.link = link, .is_large = true}};
    fiber_for_each(send_echo, echoes, ARRAY_LENGTH(echoes), sizeof echoes[0]);
    note_result(link, began_at, echoes[0].passed, echoes[1].passed);
    link->is_probing = false;
}

static void begin_probe(struct probed_link *link)
{
    link->is_probing = true;
    fiber_spawn(run_probe, link);
}

// Probes a node that is up, unless that is in hand. Links to nodes that are down make room.
static void take_up(struct probes *probes, uint32_t node)
{
    const struct map_node *peer = map_node(member_map(probes->member), node);
    if (peer == NULL || !peer->up || node == probes->member->stored.node) {
        return;
    }
    struct probed_link *place = NULL;
    for (struct probed_link *link = probes->links; link < probes->links + PROBE_LINKS_MAX; link++) {
        if (link->node == node) {
            return;
        }
        if (link->node == 0 || (place == NULL && !link->is_up && !link->is_probing)) {
            place = link;
        }
    }
    if (place != NULL) {
        *place = (struct probed_link){
            .probes = probes, .node = node, .incarnation = peer->incarnation, .is_up = true};
        begin_probe(place);
    }
}

// A node that has come back starts with a clean sheet.
static void follow_map(struct probes *probes, struct probed_link *link)
{
    const struct map_node *peer = map_node(member_map(probes->member), link->node);
    if (peer->incarnation != link->incarnation || (peer->up && !link->is_up)) {
        rpc_disconnect(probes->small_lane, link->node);
        rpc_disconnect(probes->large_lane, link->node);
        link->failures = 0;
        link->is_broken = false;
    }
    link->incarnation = peer->incarnation;
    link->is_up = peer->up;
}

// Returns whether a link to a node that is up is failing.
static bool pursue_links(struct probes *probes)
{
    bool is_failing = false;
    for (struct probed_link *link = probes->links; link < probes->links + PROBE_LINKS_MAX; link++) {
        if (link->node == 0) {
            continue;
        }
        follow_map(probes, link);
        is_failing |= link->failures > 0 && link->is_up;
        if (link->is_probing || clock_now() < link->rests_until) {
            continue;
        }
        if (link->failures > 0) {
            begin_probe(link);
        } else {
            link->node = 0;
        }
    }
    return is_failing;
}

static void take_up_suspects(struct probes *probes)
{
    const struct cluster_map *map = member_map(probes->member);
    uint32_t first = random_below(random_of_core(), map->node_count);
    uint32_t taken = 0;
    for (uint32_t i = 0; i < map->node_count && taken < SUSPECTS_PER_BEAT; i++) {
        uint32_t node = (first + i) % map->node_count + 1;
        uint64_t bit = (uint64_t)1 << node % 64;
        if ((atomic_load(&probes->suspects[node / 64]) & bit) != 0) {
            atomic_fetch_and(&probes->suspects[node / 64], ~bit);
            take_up(probes, node);
            taken += map_node(map, node)->up;
        }
    }
}

// Both ends of a failing link hurry round their other links, which shows whose fault it is.
static void rotate(struct probes *probes, bool is_failing)
{
    const struct member *member = probes->member;
    uint64_t now = clock_now();
    if (atomic_exchange(&probes->is_doubted, false) || is_failing) {
        probes->hurries_until = now + member->periods.failure;
    }
    if (now < probes->hurries_until || now - probes->rotated_at >= member->periods.failure) {
        probes->rotated_at = now;
        probes->rotation = probes->rotation % member_map(member)->node_count + 1;
        take_up(probes, probes->rotation);
    }
}

static void run_prober(void *argument)
{
    struct probes *probes = argument;
    const struct member *member = probes->member;
    for (;;) {
        fiber_sleep(member->periods.beat);
        if (relay_leader(member) == 0) {
            take_up(probes, member->confirmed_leader);
        }
        bool is_failing = pursue_links(probes);
        take_up_suspects(probes);
        rotate(probes, is_failing);
        arbiter_tick(probes);
    }
}

void prober_suspect(void *probes, uint32_t node)
{
    if (node <= MAP_NODES_MAX) {
        atomic_fetch_or(&((struct probes *)probes)->suspects[node / 64], (uint64_t)1 << node % 64);
    }
}

bool prober_doubts(const struct probes *probes, uint32_t node)
{
    for (size_t i = 0; i < PROBE_LINKS_MAX; i++) {
        if (probes->links[i].node == node) {
            return probes->links[i].failures > 0;
        }
    }
    return false;
}

struct probes *probes_create(struct member *member)
{
    struct probes *probes = MEMORY_NEW(struct probes);
    probes->member = member;
    return probes;
}

void probes_attach(struct probes *probes, struct rpc *rpc)
{
    rpc_watch_failures(rpc, prober_suspect, probes);
    rpc_register(rpc, PROBE_METHOD_ECHO, serve_echo, probes);
    relay_attach(probes, rpc);
}

void probes_start(struct probes *probes)
{
    const struct member *member = probes->member;
    probes->small_lane = rpc_create_lane(member->peers.rpc, SMALL_LANE);
    probes->large_lane = rpc_create_lane(member->peers.rpc, LARGE_LANE);
    probes->filler = slice_allocate(LARGE_BYTES);
    memset(probes->filler.data, 0, LARGE_BYTES);
    probes->rotation = member->stored.node;
    probes->rotated_at = clock_now();
    fiber_spawn(run_prober, probes);
    relay_start(probes);
}
