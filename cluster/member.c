#include "base/clock.h"
#include "base/memory.h"
#include "cluster/leader.h"
#include "cluster/member_private.h"

// A request on its way from the core that accepted it to core 0.
struct forwarded {
    struct member *member;
    enum cluster_method method;
    struct rpc_request *request;
    int status;
};

struct shared_map *shared_map_hold(struct shared_map *shared)
{
    shared->references++;
    return shared;
}

void shared_map_drop(struct shared_map *shared)
{
    if (shared != NULL && --shared->references == 0) {
        map_free(shared->map);
        free(shared);
    }
}

static void set_current_map(struct member *member, const struct cluster_map *map)
{
    uint32_t known_drives = member->current != NULL ? member_map(member)->drive_count : 0;
    member->usage = memory_resize(member->usage, map->drive_count, sizeof *member->usage);
    for (uint32_t i = known_drives; i < map->drive_count; i++) {
        uint32_t chunks = map->drives[i].chunk_count;
        member->usage[i] = (struct chunk_usage){.total = chunks, .free = chunks};
        member->usage_edition++;
    }
    shared_map_drop(member->current);
    member->current = MEMORY_NEW(struct shared_map);
    *member->current = (struct shared_map){.map = map_copy(map), .references = 1};
}

static void forget_old_reports(struct member *member)
{
    const struct cluster_map *map = member_map(member);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < member->report_count; i++) {
        const struct shard_report *report = &member->reports[i];
        if (map->shards[report->shard].epoch == report->epoch) {
            member->reports[kept++] = *report;
        }
    }
    member->report_count = kept;
}

static void request_save(struct member *member)
{
    member->needs_saving = true;
    waitlist_wake_all(&member->unsaved);
}

// A witness may have moved the node to a new incarnation, which holds no lease yet.
static void follow_incarnation(struct member *member)
{
    if (member->incarnation != member->stored.incarnation) {
        member->incarnation = member->stored.incarnation;
        member->lease_until = 0;
        waitlist_wake_all(&member->deliverable);
        request_save(member);
    }
}

static void follow_own_record(struct member *member)
{
    struct stored *stored = &member->stored;
    const struct map_node *own = map_node(member_map(member), stored->node);
    uint64_t seat = stored->seat;
    stored_hear_witness(stored, witness_of(own, seat));
    if (own->seat != seat) {
        stored->seat = 0;
    }
    follow_incarnation(member);
    if (stored->seat != seat && member->consensus != NULL) {
        consensus_notice_unseated(member->consensus);
    }
}

void member_adopt_map(struct member *member, const struct cluster_map *map)
{
    const struct cluster_map *old = member_map(member);
    if (map->version <= old->version) {
        return;
    }
    // Ids are never withdrawn, so those that the node holds stay valid.
    if (memcmp(map->id, old->id, sizeof map->id) != 0 || map->node_count < old->node_count ||
        map->drive_count < old->drive_count || map->shard_count < old->shard_count) {
        log_error("ignoring a map that is not a successor of this cluster's");
        return;
    }
    set_current_map(member, map);
    forget_old_reports(member);
    waitlist_wake_all(&member->deliverable);
    request_save(member);
    follow_own_record(member);
}

void member_set_usage(struct member *member, uint32_t drive, struct chunk_usage usage)
{
    if (map_drive(member_map(member), drive) == NULL) {
        return;
    }
    struct chunk_usage *known = &member->usage[drive - 1];
    if (known->total != usage.total || known->free != usage.free ||
        known->data_reserve != usage.data_reserve || known->damaged != usage.damaged) {
        *known = usage;
        member->usage_edition++;
    }
}

uint32_t member_leader(const struct member *member)
{
    if (member->raft_leader != 0) {
        return member->raft_leader;
    }
    bool is_recent = clock_now() - member->confirmed_at < member->periods.failure;
    return is_recent ? member->confirmed_leader : 0;
}

void member_post_news(struct member *member)
{
    member->has_news = true;
    waitlist_wake_all(&member->news);
}

// An offer is to one incarnation, and the entry that admits the next withdraws it. So no earlier
// start, whose state may be lost, can have voted from this seat.
static void take_offered_seat(struct member *member)
{
    const struct map_node *own = map_node(member_map(member), member->stored.node);
    if (member->stored.seat == 0 && !own->voter && own->seat > member->last_seat &&
        own->incarnation == member->stored.incarnation) {
        member->last_seat = own->seat;
        consensus_take_seat(member->consensus, map_copy(member_map(member)));
    }
}

// Nothing waits for these saves: a stored map only gives the next start a head start.
static void run_saver(void *argument)
{
    struct member *member = argument;
    struct stored *stored = &member->stored;
    uint64_t saved_version = 0;
    uint64_t saved_incarnation = 0;
    for (;;) {
        while (!member->needs_saving) {
            waitlist_wait(&member->unsaved);
        }
        // Changes come in bursts, and Raft's own saves should not queue behind this one.
        fiber_sleep(member->periods.beat);
        // A voter stores the map that its log has reached, which follows within a round.
        if (stored->seat == 0) {
            stored_replace_map(stored, map_copy(member_map(member)));
        }
        member->needs_saving = false;
        take_offered_seat(member);
        if (stored->map->version == saved_version && stored->incarnation == saved_incarnation) {
            continue;
        }
        saved_version = stored->map->version;
        saved_incarnation = stored->incarnation;
        int status = stored_save(stored);
        if (status != 0) {
            log_warning("cannot store the cluster map: %s", strerror(-status));
        }
    }
}

static void consensus_changed(void *context)
{
    struct member *member = context;
    if (member->consensus == NULL) {
        return;
    }
    if (member->stored.map->version != member->raft_version) {
        member->raft_version = member->stored.map->version;
        member_adopt_map(member, member->stored.map);
        request_save(member);
    }
    follow_incarnation(member);
    leader_notice(member->leader);

    uint32_t leader = consensus_leader(member->consensus);
    if (leader != member->raft_leader) {
        member->raft_leader = leader;
        if (leader != 0) {
            member->leader_to_try = leader;
            member->awaited_attempt = 0;
            waitlist_wake_all(&member->heartbeat_due);
        }
    }
}

static int check_options(const struct member_options *options, struct error *error)
{
    uint64_t timeout = options->failure_timeout;
    if (timeout != 0 &&
        (timeout < MEMBER_FAILURE_TIMEOUT_MIN || timeout > MEMBER_FAILURE_TIMEOUT_MAX)) {
        return error_set(error, -EINVAL, "the failure time-out must be from 100 ms to 10 minutes");
    }
    if (options->core_count == 0 || options->core_count > MAP_CORES_MAX) {
        return error_set(error, -EINVAL, "a node must run on 1 to %d cores", MAP_CORES_MAX);
    }
    return 0;
}

static int begin_incarnation(const struct member_options *options, struct stored *stored,
                             struct error *error)
{
    int status = stored_load(options->state, stored, error);
    if (status != 0) {
        return status;
    }
    status = check_options(options, error);
    if (status == 0) {
        stored->incarnation = incarnation_after(stored->incarnation);
        status = stored_save(stored);
        if (status != 0) {
            error_set_errno(error, status, "cannot record this node's start on its drives");
        }
    }
    if (status != 0) {
        stored_release(stored);
    }
    return status;
}

int member_open(const struct member_options *options, struct member **opened, struct error *error)
{
    struct stored stored;
    int status = begin_incarnation(options, &stored, error);
    if (status != 0) {
        return status;
    }
    struct member *member = MEMORY_NEW(struct member);
    member->stored = stored;
    member->incarnation = stored.incarnation;
    member->periods = periods_of(options->failure_timeout != 0 ? options->failure_timeout
                                                               : MEMBER_DEFAULT_FAILURE_TIMEOUT);
    member->grace_period = options->grace_period ?: MEMBER_DEFAULT_GRACE_PERIOD;
    member->scrub_period = options->scrub_period ?: MEMBER_DEFAULT_SCRUB_PERIOD;
    member->last_seat = stored.seat;
    set_current_map(member, stored.map);

    member->drive_count = options->drive_count;
    member->drives = memory_zeroed(options->drive_count, sizeof *member->drives);
    for (uint32_t i = 0; i < options->drive_count; i++) {
        member->drives[i] =
            (struct local_drive){.id = options->drives[i].id, .store = options->drives[i].store};
        member_set_usage(member, member->drives[i].id, chunk_store_usage(member->drives[i].store));
    }
    member->probes = probes_create(member);
    member->first_core = options->cores[0];
    member->core_count = options->core_count;
    member->views = memory_zeroed(options->core_count, sizeof *member->views);
    for (uint32_t i = 0; i < options->core_count; i++) {
        member->views[i] = view_create(member, options->cores[i]);
    }
    *opened = member;
    return 0;
}

struct cluster_view *member_view(struct member *member, uint32_t core)
{
    ASSERT(core < member->core_count);
    return member->views[core];
}

// It finds nodes that are down too: they can only come back by talking.
bool member_resolve(void *view, uint32_t node, struct net_address *address)
{
    const struct map_node *found = map_node(cluster_view_map(view), node);
    if (found != NULL) {
        *address = found->address;
    }
    return found != NULL && found->state != MAP_NODE_REMOVED;
}

static void serve_on_first_core(void *argument)
{
    struct forwarded *forwarded = argument;
    struct member *member = forwarded->member;
    struct rpc_request *request = forwarded->request;
    if (member->consensus == NULL || request->peer == 0) {
        forwarded->status = -EAGAIN;
        return;
    }
    struct slice bytes = {0};
    if (request->payload.size > 0) {
        bytes = payload_flatten(&request->payload, 0, request->payload.size);
    }
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    struct payload *reply = &request->reply_payload;
    switch (forwarded->method) {
    case CLUSTER_METHOD_RAFT:
        forwarded->status = consensus_serve(member->consensus, request->peer, &reader, reply);
        break;
    case CLUSTER_METHOD_HEARTBEAT:
        forwarded->status = leader_serve_heartbeat(member->leader, request->peer, &reader, reply);
        break;
    case CLUSTER_METHOD_STATUS:
        forwarded->status = status_serve(member, reply);
        break;
    case CLUSTER_METHOD_CHANGE:
        forwarded->status = changes_serve(member, &reader, reply);
        break;
    }
    slice_release(&bytes);
}

static int forward(struct member *member, enum cluster_method method, struct rpc_request *request)
{
    struct forwarded forwarded = {.member = member, .method = method, .request = request};
    core_call(member->first_core, serve_on_first_core, &forwarded);
    return forwarded.status;
}

static int handle_raft(void *member, struct rpc_request *request)
{
    return forward(member, CLUSTER_METHOD_RAFT, request);
}

static int handle_heartbeat(void *member, struct rpc_request *request)
{
    return forward(member, CLUSTER_METHOD_HEARTBEAT, request);
}

static int handle_status(void *member, struct rpc_request *request)
{
    return forward(member, CLUSTER_METHOD_STATUS, request);
}

static int handle_change(void *member, struct rpc_request *request)
{
    return forward(member, CLUSTER_METHOD_CHANGE, request);
}

// A node that this map lacks has been added since, or it would have no certificate.
static bool admits(void *view, uint32_t peer)
{
    const struct map_node *node = map_node(cluster_view_map(view), peer);
    return node == NULL || node->state != MAP_NODE_REMOVED;
}

void member_attach(struct cluster_view *view, struct rpc *rpc)
{
    struct member *member = view_member(view);
    view_set_rpc(view, rpc);
    probes_attach(member->probes, rpc);
    if (core_current() == member->first_core) {
        member->peers.rpc = rpc;
    }
    rpc_register(rpc, CLUSTER_METHOD_RAFT, handle_raft, member);
    rpc_register(rpc, CLUSTER_METHOD_HEARTBEAT, handle_heartbeat, member);
    rpc_register(rpc, CLUSTER_METHOD_STATUS, handle_status, member);
    rpc_register(rpc, CLUSTER_METHOD_CHANGE, handle_change, member);
    rpc_set_gate(rpc, admits, view);
}

void member_start(struct member *member)
{
    ASSERT(member->peers.rpc != NULL);
    member->leader = leader_create(member);
    member->consensus = consensus_start(&(struct consensus_options){
        .stored = &member->stored,
        .peers = &member->peers,
        .periods = member->periods,
        .changed = consensus_changed,
        .context = member,
    });
    leader_start(member->leader);
    for (uint32_t i = 0; i < member->core_count; i++) {
        view_start_deliveries(member->views[i]);
    }
    fiber_spawn(run_saver, member);
    reporter_start(member);
    probes_start(member->probes);
}

bool member_is_removed(const struct member *member)
{
    return member->is_removed;
}
