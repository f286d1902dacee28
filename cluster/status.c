// The leader says what only it knows: which nodes it has heard from lately, and which shards serve.
// The node that was asked draws the conclusions, from its own last map if no leader answers.
#include "cluster/status.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/encoding.h"
#include "cluster/leader.h"
#include "cluster/member_private.h"

#define NAMES_MAX 4
#define SHARD_TEXT_BYTES 320

struct findings {
    uint32_t shards_serving;
    char shard_text[SHARD_TEXT_BYTES]; // on one shard that does not serve
    bool *heard;                       // of node `id` at `id - 1`
};

struct inquiry {
    struct member *member;
    struct cluster_status *status;
};

// ---- On the leader

static void explain_shard(const struct member *member, uint32_t index, char *text)
{
    const struct cluster_map *map = member->stored.map;
    const struct map_shard *shard = &map->shards[index];
    const struct map_node *owner = map_node(map, shard->owner);
    const struct heartbeat *heartbeat =
        owner != NULL ? leader_fresh_heartbeat(member->leader, shard->owner) : NULL;
    if (heartbeat == NULL) {
        snprintf(text, SHARD_TEXT_BYTES, "shard %u to get an owner that answers", index);
    } else if (shard->releasing) {
        snprintf(text, SHARD_TEXT_BYTES, "%s to hand over shard %u", owner->name, index);
    } else if (heartbeat->waiting_for[0] != '\0') {
        snprintf(text, SHARD_TEXT_BYTES, "shard %u on %s (%s)", heartbeat->waiting_shard,
                 owner->name, heartbeat->waiting_for);
    } else {
        snprintf(text, SHARD_TEXT_BYTES, "shard %u to start on %s", index, owner->name);
    }
}

static void mark_serving(const struct cluster_map *map, uint32_t node,
                         const struct heartbeat *heartbeat, bool *serving)
{
    for (uint32_t i = 0; i < heartbeat->serving_count && heartbeat->has_lease; i++) {
        struct heartbeat_shard report = heartbeat->serving[i];
        if (report.shard < map->shard_count) {
            const struct map_shard *shard = &map->shards[report.shard];
            serving[report.shard] |=
                shard->owner == node && shard->epoch == report.epoch && !shard->releasing;
        }
    }
}

static void put_findings(const void *subject, struct wire_writer *writer)
{
    const struct member *member = subject;
    const struct cluster_map *map = member->stored.map;
    bool *serving = memory_zeroed(map->shard_count, sizeof *serving);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        const struct heartbeat *heartbeat = leader_fresh_heartbeat(member->leader, id);
        wire_put_u8(writer, heartbeat != NULL);
        if (heartbeat != NULL) {
            mark_serving(map, id, heartbeat, serving);
        }
    }
    uint32_t count = 0;
    char text[SHARD_TEXT_BYTES] = "";
    for (uint32_t i = 0; i < map->shard_count; i++) {
        count += serving[i];
        if (!serving[i] && text[0] == '\0') {
            explain_shard(member, i, text);
        }
    }
    wire_put_u32(writer, count);
    wire_put_string(writer, text);
    free(serving);
}

int status_serve(struct member *member, struct payload *reply)
{
    uint64_t reign = consensus_reign(member->consensus);
    uint64_t deadline = clock_now() + member->periods.election;
    if (reign == 0 || !consensus_confirm(member->consensus, reign, true, deadline)) {
        return -EAGAIN;
    }
    payload_append(reply, heartbeat_reply_encode(&(struct heartbeat_reply){
                              .leader = member->stored.node,
                              .confirmed = true,
                              .map = member->stored.map,
                              .usage = member->usage,
                              .usage_count = member->stored.map->drive_count,
                          }));
    payload_append(reply, encoding_run(put_findings, member));
    return 0;
}

// ---- On the node that was asked

static bool get_findings(struct wire_reader *reader, const struct cluster_map *map,
                         struct findings *findings)
{
    findings->heard = memory_zeroed(map->node_count, sizeof *findings->heard);
    for (uint32_t i = 0; i < map->node_count; i++) {
        findings->heard[i] = encoding_get_bool(reader);
    }
    findings->shards_serving = wire_get_u32(reader);
    wire_get_string(reader, findings->shard_text, sizeof findings->shard_text);
    return encoding_is_complete(reader) && findings->shards_serving <= map->shard_count;
}

static void ask_leader(struct member *member, struct cluster_status *status,
                       struct findings *findings)
{
    uint32_t leader = member->raft_leader;
    if (leader == 0 && clock_now() - member->confirmed_at < member->periods.failure) {
        leader = member->confirmed_leader;
    }
    if (leader == 0 || member->peers.rpc == NULL) {
        return;
    }
    struct slice bytes = {0};
    int result = -ECONNRESET;
    // News of a restart makes us drop connections, which is no sign of trouble with the leader.
    for (int attempt = 0; attempt < 2 && (result == -ECONNRESET || result == -ENOTCONN);
         attempt++) {
        slice_release(&bytes);
        result = peers_call(&member->peers, leader, CLUSTER_METHOD_STATUS, NULL,
                            member->periods.lease, &bytes);
    }
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    struct heartbeat_reply reply = {0};
    if (result == 0 && heartbeat_reply_decode(&reader, &reply) && reply.map != NULL &&
        reply.usage_count == reply.map->drive_count && status->node <= reply.map->node_count &&
        get_findings(&reader, reply.map, findings)) {
        status->leader = leader;
        status->map = reply.map;
        status->usage = reply.usage;
    } else {
        heartbeat_reply_release(&reply);
    }
    slice_release(&bytes);
}

PRINTF_LIKE(2, 3) static void say(struct cluster_status *status, const char *format, ...)
{
    size_t length = strlen(status->waiting_for);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status->waiting_for + length, sizeof status->waiting_for - length, format, arguments);
    va_end(arguments);
}

static void begin_clause(struct cluster_status *status)
{
    if (status->waiting_for[0] != '\0') {
        say(status, "; ");
    }
}

// Names the nodes whose flag is set, as in "node1, node2 and 3 more", and ends the clause.
static void say_nodes(struct cluster_status *status, const bool *flags, const char *ending)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < status->map->node_count; i++) {
        if (flags[i] && ++count <= NAMES_MAX) {
            if (count == 1) {
                begin_clause(status);
            }
            say(status, "%s%s", count > 1 ? ", " : "", status->map->nodes[i].name);
        }
    }
    if (count > NAMES_MAX) {
        say(status, " and %u more", count - NAMES_MAX);
    }
    if (count > 0) {
        say(status, " %s", ending);
    }
}

static void add_up(struct cluster_status *status)
{
    const struct cluster_map *map = status->map;
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct map_node *node = &map->nodes[i];
        status->nodes_up += node->up;
        status->voters += node->voter;
        status->voters_up += node->voter && node->up && !node->abstains;
    }
    uint64_t chunk_bytes = (uint64_t)map->chunk_blocks * BLOCK_BYTES;
    uint64_t data_bytes = chunk_bytes * map->data_pieces / (map->data_pieces + map->parity_pieces);
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        struct chunk_usage usage = status->usage[id - 1];
        if (map_drive_is_up(map, id)) {
            status->drives_up++;
            status->raw_bytes += usage.total * chunk_bytes;
            status->raw_free_bytes += usage.free * chunk_bytes;
            status->usable_bytes +=
                (usage.total - min_u64(usage.total, usage.data_reserve)) * data_bytes;
            status->usable_free_bytes +=
                (usage.free - min_u64(usage.free, usage.data_reserve)) * data_bytes;
        }
    }
}

static void conclude_without_leader(const struct member *member, struct cluster_status *status)
{
    const struct cluster_map *map = status->map;
    bool *silent = memory_zeroed(map->node_count, sizeof *silent);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        uint64_t answered_at = member->peers.answered_at[id];
        silent[id - 1] = map_node(map, id)->voter && id != status->node &&
                         (answered_at == 0 || clock_now() - answered_at > member->periods.failure);
    }
    status->health = CLUSTER_UNAVAILABLE;
    say(status, "a leader, which needs %u of the %u voters", status->voters / 2 + 1,
        status->voters);
    say_nodes(status, silent, "to answer");
    free(silent);
}

// A domain is out if any node in it is not heard from, or any drive in it is missing.
static uint32_t count_domains_out(const struct cluster_status *status, const bool *heard,
                                  bool or_damaged)
{
    const struct cluster_map *map = status->map;
    bool *out = memory_zeroed(map->domain_count, sizeof *out);
    for (uint32_t i = 0; i < map->node_count; i++) {
        out[map->nodes[i].domain] |= !heard[i];
    }
    for (uint32_t i = 0; i < map->drive_count; i++) {
        out[map_node(map, map->drives[i].node)->domain] |=
            !map->drives[i].present || (or_damaged && status->usage[i].damaged);
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < map->domain_count; i++) {
        count += out[i];
    }
    free(out);
    return count;
}

static void say_what_is_missing(struct cluster_status *status, const bool *heard)
{
    const struct cluster_map *map = status->map;
    bool *flags = memory_zeroed(map->node_count, sizeof *flags);
    for (uint32_t i = 0; i < map->node_count; i++) {
        flags[i] = !heard[i];
    }
    say_nodes(status, flags, "to come up");

    memset(flags, 0, map->node_count * sizeof *flags);
    for (uint32_t i = 0; i < map->drive_count; i++) {
        uint32_t node = map->drives[i].node;
        flags[node - 1] |= !map->drives[i].present && heard[node - 1];
    }
    say_nodes(status, flags, "to get back a missing drive");

    memset(flags, 0, map->node_count * sizeof *flags);
    for (uint32_t i = 0; i < map->drive_count; i++) {
        flags[map->drives[i].node - 1] |= status->usage[i].damaged;
    }
    say_nodes(status, flags, "to have a damaged drive replaced");

    for (uint32_t i = 0; i < map->node_count; i++) {
        flags[i] = map->nodes[i].voter && map->nodes[i].abstains;
    }
    say_nodes(status, flags, "to be replaced as a voter, after a loss of stored state");
    free(flags);
}

static void conclude(const struct member *member, struct cluster_status *status,
                     struct findings *findings)
{
    const struct cluster_map *map = status->map;
    // The leader may still be vouching for this node's previous incarnation.
    if (map_node(map, status->node)->incarnation != member->incarnation) {
        findings->heard[status->node - 1] = false;
    }
    int64_t spare_voters = -(int64_t)(status->voters / 2 + 1);
    for (uint32_t i = 0; i < map->node_count; i++) {
        spare_voters += map->nodes[i].voter && !map->nodes[i].abstains && findings->heard[i];
    }
    int64_t spare_domains =
        (int64_t)map->parity_pieces - count_domains_out(status, findings->heard, true);
    if (spare_voters > 0 && spare_domains > 0) {
        status->failures_tolerated = min_u64(spare_voters, spare_domains);
    }

    say_what_is_missing(status, findings->heard);
    status->shards_serving = findings->shards_serving;
    bool all_serve = status->shards_serving == map->shard_count;
    if (!all_serve) {
        begin_clause(status);
        say(status, "%s", findings->shard_text);
    }
    if (!all_serve || count_domains_out(status, findings->heard, false) > map->parity_pieces) {
        status->health = CLUSTER_UNAVAILABLE;
    } else {
        status->health = status->waiting_for[0] == '\0' ? CLUSTER_HEALTHY : CLUSTER_DEGRADED;
    }
}

static void inquire(void *argument)
{
    struct member *member = ((struct inquiry *)argument)->member;
    struct cluster_status *status = ((struct inquiry *)argument)->status;
    *status = (struct cluster_status){.node = member->stored.node};
    struct findings findings = {0};
    ask_leader(member, status, &findings);
    if (status->leader != 0) {
        add_up(status);
        conclude(member, status, &findings);
    } else {
        status->map = map_copy(member_map(member));
        status->usage =
            memory_duplicate(member->usage, status->map->drive_count * sizeof *member->usage);
        add_up(status);
        conclude_without_leader(member, status);
    }
    int hung_core = views_hung_core(member);
    if (hung_core >= 0) {
        status->health = max_u64(status->health, CLUSTER_DEGRADED);
        begin_clause(status);
        say(status, "core %d of this node, which hangs", hung_core);
    }
    log_make_printable(status->waiting_for);
    free(findings.heard);
}

void cluster_status_get(struct cluster_view *view, struct cluster_status *status)
{
    struct member *member = view_member(view);
    core_call(member->first_core, inquire, &(struct inquiry){member, status});
}

void cluster_status_release(struct cluster_status *status)
{
    map_free(status->map);
    free(status->usage);
    status->map = NULL;
    status->usage = NULL;
}

const char *cluster_health_name(enum cluster_health health)
{
    static const char *const names[] = {
        [CLUSTER_HEALTHY] = "healthy",
        [CLUSTER_DEGRADED] = "degraded",
        [CLUSTER_UNAVAILABLE] = "unavailable",
    };
    return names[health];
}
