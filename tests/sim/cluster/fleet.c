#include "tests/sim/cluster/fleet.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/sync.h"
#include "cluster/formation.h"
#include "nvme/node_state.h"
#include "tests/support/test.h"

#define PORT 7000
#define DRIVE_BYTES (LAYOUT_DRIVE_BYTES_MIN + 32 * MIB)
#define SHARDS_MAX (FLEET_NODES_MAX * FLEET_CORES_MAX)
#define PATIENCE (20 * SECOND)

struct holding {
    uint32_t epoch;
    const struct fleet_core *core;
    uint32_t start;
};

struct fleet_history {
    struct holding last[SHARDS_MAX];
    struct cluster_map *newest;
    uint32_t *checksums; // of the map at each version, or 0
    size_t checksum_count;
    struct cluster_status status;
};

// ---- The checks

// Looks at another core by that core's own clock, also while it is paused.
static uint32_t held_epoch(const struct fleet_node *node, uint32_t core, uint32_t shard)
{
    const struct cluster_view *view = node->cores[core].view;
    if (!sim_machine_is_up(node->machine) || view == NULL) {
        return 0;
    }
    struct core *own = core_enter(sim_machine_core(node->machine, core));
    uint32_t epoch = cluster_view_has_lease(view) ? cluster_view_assignment(view, shard) : 0;
    core_enter(own);
    return epoch;
}

static void check_holding(const struct fleet_core *holder, uint32_t shard, uint32_t epoch)
{
    struct fleet *fleet = holder->node->fleet;
    for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
        for (uint32_t core = 0; core < fleet->shape.core_count; core++) {
            const struct fleet_node *other = &fleet->nodes[id];
            if (&other->cores[core] != holder && held_epoch(other, core, shard) != 0) {
                sim_fail("shard %u has two owners: nodes %u and %u", shard, holder->node->id, id);
            }
        }
    }
    struct holding *last = &fleet->history->last[shard];
    bool is_same = last->core == holder && last->start == holder->node->starts;
    if (epoch < last->epoch || (epoch == last->epoch && !is_same)) {
        sim_fail("shard %u is held at epoch %u after epoch %u", shard, epoch, last->epoch);
    }
    *last = (struct holding){epoch, holder, holder->node->starts};
}

static void check_map(struct fleet_history *history, const struct cluster_map *map)
{
    size_t size = map_encoded_size(map);
    struct wire_writer writer = wire_writer(memory_allocate(size), size);
    map_encode(map, &writer);
    uint32_t checksum = hash_crc32c(0, writer.start, writer.size) | 1;
    free(writer.start);
    while (history->checksum_count <= map->version) {
        history->checksums =
            memory_grow(history->checksums, history->checksum_count, sizeof checksum);
        history->checksums[history->checksum_count++] = 0;
    }
    CHECK(history->checksums[map->version] == 0 || history->checksums[map->version] == checksum);
    history->checksums[map->version] = checksum;

    if (map->version > history->newest->version) {
        for (uint32_t i = 0; i < map->shard_count; i++) {
            CHECK(map->shards[i].epoch >= history->newest->shards[i].epoch);
        }
        map_free(history->newest);
        history->newest = map_copy(map);
    }
}

static void watch_core(void *argument)
{
    struct fleet_core *core = argument;
    const char *waiting_for = core->node->shards_wait_for;
    uint32_t reported[SHARDS_MAX] = {0};
    uint64_t version = 0;
    for (;;) {
        const struct cluster_map *map = cluster_view_map(core->view);
        CHECK(map->version >= version);
        version = map->version;
        check_map(core->node->fleet->history, map);
        for (uint32_t shard = 0; shard < map->shard_count; shard++) {
            uint32_t epoch = cluster_view_assignment(core->view, shard);
            if (epoch != 0 && cluster_view_has_lease(core->view)) {
                check_holding(core, shard, epoch);
                if (reported[shard] != epoch) {
                    cluster_view_report_shard(core->view, shard, epoch, waiting_for);
                    reported[shard] = epoch;
                }
            }
        }
        cluster_view_wait(core->view, NEVER);
    }
}

// ---- The nodes

static void form(void *argument)
{
    struct fleet_node *node = argument;
    const struct cluster_map *map = node->fleet->first_map;
    struct drive drives[FLEET_DRIVES];
    struct error error;
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        struct drive_identity identity = {
            .drive_id = (node->id - 1) * FLEET_DRIVES + i + 1,
            .node_id = node->id,
            .chunk_bytes = MIB,
        };
        memcpy(identity.cluster_id, map->id, sizeof identity.cluster_id);
        memcpy(identity.uuid, map->drives[identity.drive_id - 1].uuid, sizeof identity.uuid);
        CHECK_EQ(drive_claim(sim_drive_device(node->drives[i]), &identity, &error), 0);
        CHECK_EQ(drive_open(sim_drive_device(node->drives[i]), &drives[i], &error), 0);
    }
    CHECK_EQ(formation_store(node_state_open(drives, FLEET_DRIVES), map, node->id, &error), 0);
}

void fleet_form_node(struct fleet *fleet, uint32_t node)
{
    sim_machine_start(fleet->nodes[node].machine);
    CHECK(sim_call(fleet->nodes[node].machine, 0, form, &fleet->nodes[node]));
    sim_machine_crash(fleet->nodes[node].machine);
}

static void start_core(void *argument)
{
    struct fleet_core *core = argument;
    struct fleet_node *node = core->node;
    uint32_t index = core_index(core_current());
    core->view = member_view(node->member, index);
    struct rpc *rpc = rpc_create(&(struct rpc_options){
        .network = sim_machine_network(node->machine, index),
        .node = node->id,
        .address = {sim_machine_ip(node->machine), PORT},
        .authenticator = sim_authenticator(node->id),
        .resolve = member_resolve,
        .resolve_context = core->view,
        .connect_timeout = cluster_view_failure_timeout(core->view),
    });
    member_attach(core->view, rpc);
    CHECK_EQ(rpc_listen(rpc), 0);
    fiber_spawn(watch_core, core);
}

static void boot(void *argument)
{
    struct fleet_node *node = argument;
    struct drive drives[FLEET_DRIVES];
    struct member_drive present[FLEET_DRIVES];
    struct core *cores[FLEET_CORES_MAX];
    struct error error;
    struct member_options options = {
        .drives = present,
        .drive_count = FLEET_DRIVES - node->lacks_a_drive,
        .cores = cores,
        .core_count = node->fleet->shape.core_count,
        .failure_timeout = node->failure_timeout,
    };
    for (uint32_t i = 0; i < options.drive_count; i++) {
        struct chunk_store *store;
        CHECK_EQ(drive_open(sim_drive_device(node->drives[i]), &drives[i], &error), 0);
        CHECK_EQ(chunk_store_open(&drives[i], &store, &error), 0);
        present[i] = (struct member_drive){drives[i].label.identity.drive_id, store};
    }
    for (uint32_t i = 0; i < options.core_count; i++) {
        cores[i] = sim_machine_core(node->machine, i);
    }
    options.state = node_state_open(drives, options.drive_count);
    if (member_open(&options, &node->member, &error) != 0) {
        sim_fail("node %u does not start: %s", node->id, error.message);
    }
    for (uint32_t i = 0; i < options.core_count; i++) {
        core_call(cores[i], start_core, &node->cores[i]);
    }
    member_start(node->member);
}

static void start_node(void *argument)
{
    struct fleet_node *node = argument;
    if (sim_machine_is_up(node->machine)) {
        return;
    }
    for (uint32_t i = 0; i < FLEET_CORES_MAX; i++) {
        node->cores[i] = (struct fleet_core){.node = node};
    }
    node->starts++;
    sim_machine_start(node->machine);
    sim_call(node->machine, 0, boot, node);
}

void fleet_start(struct fleet *fleet, uint32_t node)
{
    start_node(&fleet->nodes[node]);
}

void fleet_start_all(struct fleet *fleet)
{
    fiber_for_each(start_node, &fleet->nodes[1], fleet->shape.node_count, sizeof *fleet->nodes);
}

static void build_first_map(struct fleet *fleet)
{
    const struct fleet_shape *shape = &fleet->shape;
    char names[FLEET_NODES_MAX][16];
    struct formation_drive drives[FLEET_NODES_MAX][FLEET_DRIVES];
    struct formation_node nodes[FLEET_NODES_MAX];
    for (uint32_t i = 0; i < shape->node_count; i++) {
        struct fleet_node *node = &fleet->nodes[i + 1];
        snprintf(names[i], sizeof names[i], "node%u", i + 1);
        *node = (struct fleet_node){.fleet = fleet, .id = i + 1};
        node->machine = sim_machine_create(fleet->sim, names[i], shape->core_count);
        for (uint32_t j = 0; j < FLEET_DRIVES; j++) {
            node->drives[j] = sim_drive_create(node->machine, DRIVE_BYTES, 512);
            drives[i][j] = (struct formation_drive){
                .uuid = {i + 1, j + 1},
                .chunk_count = drive_chunk_count(DRIVE_BYTES, MIB),
            };
        }
        nodes[i] = (struct formation_node){
            .name = names[i],
            .address = {sim_machine_ip(node->machine), PORT},
            .domain = i % shape->domain_count,
            .core_count = shape->core_count,
            .drives = drives[i],
            .drive_count = FLEET_DRIVES,
        };
    }
    struct formation formation = {
        .name = "fleet",
        .id = {1},
        .data_pieces = shape->data_pieces,
        .parity_pieces = shape->parity_pieces,
        .chunk_bytes = MIB,
        .nodes = nodes,
        .node_count = shape->node_count,
    };
    struct error error;
    CHECK_EQ(formation_build(&formation, &fleet->first_map, &error), 0);
}

struct fleet *fleet_create(struct sim *sim, struct fleet_shape shape)
{
    shape.data_pieces = shape.data_pieces ?: 4;
    shape.parity_pieces = shape.parity_pieces ?: 2;
    shape.node_count = shape.node_count ?: shape.data_pieces + shape.parity_pieces;
    shape.domain_count = shape.domain_count ?: shape.node_count;
    shape.core_count = shape.core_count ?: 2;
    CHECK(shape.node_count <= FLEET_NODES_MAX && shape.core_count <= FLEET_CORES_MAX);

    struct fleet *fleet = MEMORY_NEW(struct fleet);
    fleet->sim = sim;
    fleet->shape = shape;
    build_first_map(fleet);
    fleet->history = MEMORY_NEW(struct fleet_history);
    fleet->history->newest = map_copy(fleet->first_map);
    for (uint32_t id = 1; id <= shape.node_count; id++) {
        fleet_form_node(fleet, id);
    }
    return fleet;
}

// ---- What the driver sees

static void get_status(void *argument)
{
    struct fleet_core *core = argument;
    cluster_status_get(core->view, &core->node->fleet->history->status);
}

const struct cluster_status *fleet_status(struct fleet *fleet, uint32_t node)
{
    struct cluster_status *status = &fleet->history->status;
    cluster_status_release(status);
    uint32_t core = fleet->shape.core_count - 1;
    CHECK(sim_call(fleet->nodes[node].machine, core, get_status, &fleet->nodes[node].cores[core]));
    CHECK_EQ(status->health == CLUSTER_HEALTHY, status->waiting_for[0] == '\0');
    return status;
}

const struct cluster_map *fleet_map(const struct fleet *fleet)
{
    return fleet->history->newest;
}

uint32_t fleet_shards_held(struct fleet *fleet, uint32_t node, uint32_t core)
{
    uint32_t count = 0;
    for (uint32_t shard = 0; shard < fleet->first_map->shard_count; shard++) {
        count += held_epoch(&fleet->nodes[node], core, shard) != 0;
    }
    return count;
}

uint64_t fleet_wait_until_held(struct fleet *fleet, uint32_t excluded)
{
    uint64_t began = clock_now();
    uint32_t shard = 0;
    while (shard < fleet->first_map->shard_count) {
        const struct fleet_core *last = fleet->history->last[shard].core;
        if (last != NULL && last->node->id != excluded &&
            held_epoch(last->node, last - last->node->cores, shard) != 0) {
            shard++;
            continue;
        }
        if (clock_now() - began > PATIENCE) {
            sim_fail("shard %u gets no owner", shard);
        }
        fiber_sleep(2 * MILLISECOND);
        shard = 0;
    }
    return clock_now() - began;
}

const struct cluster_status *fleet_wait_for_health(struct fleet *fleet, uint32_t node,
                                                   enum cluster_health health)
{
    uint64_t began = clock_now();
    for (;;) {
        const struct cluster_status *status = fleet_status(fleet, node);
        if (status->health == health) {
            return status;
        }
        if (clock_now() - began > PATIENCE) {
            sim_fail("the cluster stays %s, waiting for %s", cluster_health_name(status->health),
                     status->waiting_for);
        }
        fiber_sleep(20 * MILLISECOND);
    }
}

static bool each_core_holds_one_shard(struct fleet *fleet)
{
    for (uint32_t id = 1; id <= fleet->shape.node_count; id++) {
        for (uint32_t core = 0; core < fleet->shape.core_count; core++) {
            if (fleet_shards_held(fleet, id, core) != 1) {
                return false;
            }
        }
    }
    return true;
}

void fleet_wait_until_settled(struct fleet *fleet)
{
    uint64_t began = clock_now();
    fleet_wait_for_health(fleet, fleet->shape.node_count, CLUSTER_HEALTHY);
    while (!each_core_holds_one_shard(fleet)) {
        CHECK(clock_now() - began < PATIENCE);
        fiber_sleep(20 * MILLISECOND);
        fleet_wait_for_health(fleet, fleet->shape.node_count, CLUSTER_HEALTHY);
    }
    const struct cluster_map *map = fleet_map(fleet);
    for (uint32_t i = 0; i < map->shard_count; i++) {
        CHECK_EQ(map->shards[i].owner, map->shards[i].home);
    }
    sim_progress(fleet->sim);
}
