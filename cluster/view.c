// Each view has a courier: a fiber on core 0 that hands the view's core the member's map, lease and
// usage in one step. So a core never holds a lease without the map behind it, and a busy core
// delays no other.
#include "base/clock.h"
#include "base/memory.h"
#include "cluster/member_private.h"

struct delivery {
    struct cluster_view *view;
    struct shared_map *shared;
    uint64_t incarnation;
    uint64_t lease_until;
    struct chunk_usage *usage;
    uint64_t usage_edition;
};

struct cluster_view {
    // These never change.
    struct member *member;
    struct core *core;
    uint32_t node;

    // These belong to the view's core.
    struct delivery held;
    struct rpc *rpc;
    struct waitlist changed;

    // These belong to core 0.
    struct delivery delivered;
    uint64_t on_its_way_since; // or NEVER
};

static struct delivery pack(struct cluster_view *view)
{
    struct member *member = view->member;
    struct delivery delivery = {
        .view = view,
        .shared = shared_map_hold(member->current),
        .incarnation = member->incarnation,
        .lease_until = member->lease_until,
        .usage = view->delivered.usage,
        .usage_edition = member->usage_edition,
    };
    if (delivery.usage_edition != view->delivered.usage_edition) {
        size_t size = member_map(member)->drive_count * sizeof *member->usage;
        delivery.usage = memory_duplicate(member->usage, size);
    }
    return delivery;
}

static void disconnect_the_departed(struct cluster_view *view, const struct cluster_map *old)
{
    const struct cluster_map *map = view->held.shared->map;
    for (uint32_t id = 1; id <= old->node_count; id++) {
        const struct map_node *was = map_node(old, id);
        const struct map_node *is = map_node(map, id);
        bool has_moved = was->address.ip != is->address.ip || was->address.port != is->address.port;
        if (id != view->node &&
            (was->up != is->up || was->incarnation != is->incarnation || has_moved)) {
            rpc_disconnect(view->rpc, id);
        }
    }
}

static void unpack(void *argument)
{
    const struct delivery *delivery = argument;
    struct cluster_view *view = delivery->view;
    struct delivery old = view->held;
    bool had_lease = cluster_view_has_lease(view);
    view->held = *delivery;
    bool is_new_map = delivery->shared != old.shared;
    if (is_new_map || (!had_lease && cluster_view_has_lease(view))) {
        waitlist_wake_all(&view->changed);
    }
    if (is_new_map && view->rpc != NULL) {
        disconnect_the_departed(view, old.shared->map);
    }
}

static bool has_releasing_shard(const struct cluster_map *map, uint32_t node)
{
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (map->shards[i].owner == node && map->shards[i].releasing) {
            return true;
        }
    }
    return false;
}

static void deliver(struct cluster_view *view)
{
    struct member *member = view->member;
    struct delivery delivery = pack(view);
    view->on_its_way_since = clock_now();
    core_call(view->core, unpack, &delivery);
    view->on_its_way_since = NEVER;

    struct delivery old = view->delivered;
    view->delivered = delivery;
    if (delivery.shared != old.shared &&
        views_applied_version(member) == delivery.shared->map->version &&
        has_releasing_shard(delivery.shared->map, view->node)) {
        member_post_news(member);
    }
    if (old.usage != delivery.usage) {
        free(old.usage);
    }
    shared_map_drop(old.shared);
}

// New usage alone is not worth a delivery: it goes along with the next lease.
static void run_courier(void *argument)
{
    struct cluster_view *view = argument;
    struct member *member = view->member;
    for (;;) {
        if (view->delivered.shared != member->current ||
            view->delivered.incarnation != member->incarnation ||
            view->delivered.lease_until != member->lease_until) {
            deliver(view);
        } else {
            waitlist_wait(&member->deliverable);
        }
    }
}

struct cluster_view *view_create(struct member *member, struct core *core)
{
    struct cluster_view *view = MEMORY_NEW(struct cluster_view);
    view->member = member;
    view->core = core;
    view->node = member->stored.node;
    view->on_its_way_since = NEVER;
    view->delivered = pack(view);
    view->held = view->delivered;
    return view;
}

struct member *view_member(const struct cluster_view *view)
{
    return view->member;
}

void view_set_rpc(struct cluster_view *view, struct rpc *rpc)
{
    view->rpc = rpc;
}

void view_start_deliveries(struct cluster_view *view)
{
    fiber_spawn(run_courier, view);
}

uint64_t views_applied_version(const struct member *member)
{
    uint64_t version = UINT64_MAX;
    for (uint32_t i = 0; i < member->core_count; i++) {
        version = min_u64(version, member->views[i]->delivered.shared->map->version);
    }
    return version;
}

int views_hung_core(const struct member *member)
{
    uint64_t now = clock_now();
    for (uint32_t i = 0; i < member->core_count; i++) {
        uint64_t since = member->views[i]->on_its_way_since;
        if (since != NEVER && now - since > member->periods.failure) {
            return (int)i;
        }
    }
    return -1;
}

const struct cluster_map *cluster_view_map(const struct cluster_view *view)
{
    return view->held.shared->map;
}

bool cluster_view_wait(struct cluster_view *view, uint64_t deadline)
{
    return waitlist_wait_until(&view->changed, deadline);
}

uint32_t cluster_view_node(const struct cluster_view *view)
{
    return view->node;
}

uint64_t cluster_view_failure_timeout(const struct cluster_view *view)
{
    return view->member->periods.failure;
}

uint32_t cluster_view_assignment(const struct cluster_view *view, uint32_t shard)
{
    const struct cluster_map *map = cluster_view_map(view);
    const struct map_node *node = map_node(map, view->node);
    if (shard >= map->shard_count || !node->up || node->incarnation != view->held.incarnation) {
        return 0;
    }
    const struct map_shard *entry = &map->shards[shard];
    bool is_ours = entry->owner == view->node && !entry->releasing &&
                   view->member->views[entry->core % view->member->core_count] == view;
    return is_ours ? entry->epoch : 0;
}

bool cluster_view_has_lease(const struct cluster_view *view)
{
    return clock_now() < view->held.lease_until;
}

struct chunk_usage cluster_view_usage(const struct cluster_view *view, uint32_t drive)
{
    if (map_drive(cluster_view_map(view), drive) == NULL) {
        return (struct chunk_usage){0};
    }
    return view->held.usage[drive - 1];
}
