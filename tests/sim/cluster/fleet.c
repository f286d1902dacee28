#include "tests/sim/cluster/fleet.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/sync.h"
#include "nvme/node_state.h"
#include "tests/sim/cluster/stripes.h"
#include "tests/support/test.h"

#define PORT 7000
#define DRIVE_BYTES (LAYOUT_DRIVE_BYTES_MIN + 32 * MIB)

struct holding {
    uint32_t epoch;
    const struct fleet_core *core;
    uint32_t start;
};

struct fleet_history {
    struct holding last[FLEET_SHARDS_MAX];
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

static bool is_same_set(const uint32_t *a, const uint32_t *b, uint32_t size)
{
    return memcmp(a, b, size * sizeof *a) == 0;
}

static void check_journal_step(const struct map_shard *was, const struct map_shard *is)
{
    uint32_t size = is->journal_set_size;
    if (was->next_journal_set_size == 0) {
        CHECK(is_same_set(was->journal_set, is->journal_set, size));
        CHECK(is->next_journal_set_size == 0 || is->epoch > was->epoch);
    } else if (is->next_journal_set_size == 0) {
        CHECK(is_same_set(was->next_journal_set, is->journal_set, size));
    } else {
        CHECK(is_same_set(was->journal_set, is->journal_set, size));
        CHECK(is_same_set(was->next_journal_set, is->next_journal_set, size));
    }
}

static void check_successor(const struct cluster_map *old, const struct cluster_map *map)
{
    uint32_t moving = 0;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        CHECK(map->shards[i].epoch >= old->shards[i].epoch);
        moving += map->shards[i].next_journal_set_size > 0;
        if (map->version == old->version + 1) {
            check_journal_step(&old->shards[i], &map->shards[i]);
        }
    }
    CHECK(moving <= max_u64(2, map->shard_count / 16));
}

static void check_removed_drives(const struct fleet *fleet)
{
    for (uint32_t id = 1; id <= fleet_map(fleet)->drive_count; id++) {
        if (map_drive(fleet_map(fleet), id)->state == MAP_DRIVE_REMOVED) {
            CHECK_EQ(fleet_journals_on(fleet, id), 0);
            CHECK(fleet->stripes == NULL || stripes_pieces_on(fleet->stripes, id) == 0);
        }
    }
}

static void check_map(struct fleet *fleet, const struct cluster_map *map)
{
    struct fleet_history *history = fleet->history;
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
        check_successor(history->newest, map);
        map_free(history->newest);
        history->newest = map_copy(map);
        check_removed_drives(fleet);
    }
}

static void watch_core(void *argument)
{
    struct fleet_core *core = argument;
    const char *waiting_for = core->node->shards_wait_for;
    uint32_t reported[FLEET_SHARDS_MAX] = {0};
    uint64_t version = 0;
    for (;;) {
        const struct cluster_map *map = cluster_view_map(core->view);
        CHECK(map->version >= version);
        version = map->version;
        check_map(core->node->fleet, map);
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

struct drive fleet_claim_drive(struct fleet_node *node, uint32_t bay, const struct cluster_map *map,
                               uint32_t id)
{
    ASSERT(map_drive(map, id) != NULL);
    struct drive_identity identity = {.drive_id = id, .node_id = node->id, .chunk_bytes = MIB};
    struct drive drive;
    struct error error;
    memcpy(identity.cluster_id, map->id, sizeof identity.cluster_id);
    memcpy(identity.uuid, map_drive(map, id)->uuid, sizeof identity.uuid);
    CHECK_EQ(drive_claim(sim_drive_device(node->drives[bay]), &identity, &error), 0);
    CHECK_EQ(drive_open(sim_drive_device(node->drives[bay]), &drive, &error), 0);
    return drive;
}

static void form(void *argument)
{
    struct fleet_node *node = argument;
    const struct cluster_map *map = node->fleet->first_map;
    struct drive drives[FLEET_DRIVES];
    struct error error;
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        drives[i] = fleet_claim_drive(node, i, map, (node->id - 1) * FLEET_DRIVES + i + 1);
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
        .address = {sim_machine_ip(node->machine), node->port},
        .authenticator = sim_authenticator(node->id),
        .resolve = member_resolve,
        .resolve_context = core->view,
        .connect_timeout = cluster_view_failure_timeout(core->view),
    });
    member_attach(core->view, rpc);
    CHECK_EQ(rpc_listen(rpc), 0);
    fiber_spawn(watch_core, core);
    if (node->fleet->stripes != NULL) {
        fiber_spawn(stripes_run, core);
    }
}

static void boot(void *argument)
{
    struct fleet_node *node = argument;
    struct drive drives[FLEET_BAYS];
    struct member_drive present[FLEET_BAYS];
    struct core *cores[FLEET_CORES_MAX];
    struct error error;
    struct member_options options = {
        .drives = present,
        .drive_count = node->drive_count - node->lacks_a_drive,
        .cores = cores,
        .core_count = node->fleet->shape.core_count,
        .failure_timeout = node->failure_timeout,
        .grace_period = node->fleet->shape.grace_period,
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
    options.state = node_state_open(drives, min_u64(options.drive_count, FLEET_DRIVES));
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

struct formation_drive fleet_build_drive(struct fleet_node *node, uint32_t bay)
{
    CHECK(bay < FLEET_BAYS);
    node->drives[bay] = sim_drive_create(node->machine, DRIVE_BYTES, 512);
    return (struct formation_drive){.uuid = {node->id, bay + 1},
                                    .chunk_count = drive_chunk_count(DRIVE_BYTES, MIB)};
}

struct formation_node fleet_build_node(struct fleet *fleet, uint32_t id,
                                       char name[FLEET_NAME_BYTES],
                                       struct formation_drive drives[FLEET_DRIVES])
{
    CHECK(id <= FLEET_NODES_MAX);
    struct fleet_node *node = &fleet->nodes[id];
    snprintf(name, FLEET_NAME_BYTES, "node%u", id);
    *node =
        (struct fleet_node){.fleet = fleet, .id = id, .drive_count = FLEET_DRIVES, .port = PORT};
    node->machine = sim_machine_create(fleet->sim, name, fleet->shape.core_count);
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        drives[i] = fleet_build_drive(node, i);
    }
    return (struct formation_node){
        .name = name,
        .address = {sim_machine_ip(node->machine), PORT},
        .domain = (id - 1) % fleet->shape.domain_count,
        .core_count = fleet->shape.core_count,
        .drives = drives,
        .drive_count = FLEET_DRIVES,
    };
}

static void build_first_map(struct fleet *fleet)
{
    const struct fleet_shape *shape = &fleet->shape;
    char names[FLEET_NODES_MAX][FLEET_NAME_BYTES];
    struct formation_drive drives[FLEET_NODES_MAX][FLEET_DRIVES];
    struct formation_node nodes[FLEET_NODES_MAX];
    for (uint32_t i = 0; i < shape->node_count; i++) {
        nodes[i] = fleet_build_node(fleet, i + 1, names[i], drives[i]);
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
    fleet->stripes = shape.has_data ? stripes_create(fleet->first_map) : NULL;
    fleet->history = MEMORY_NEW(struct fleet_history);
    fleet->history->newest = map_copy(fleet->first_map);
    for (uint32_t id = 1; id <= shape.node_count; id++) {
        fleet_form_node(fleet, id);
    }
    return fleet;
}

struct fleet *fleet_create_running(struct sim *sim, struct fleet_shape shape)
{
    struct fleet *fleet = fleet_create(sim, shape);
    fleet_start_all(fleet);
    fleet_wait_until_settled(fleet);
    fiber_sleep(SECOND + random_below(sim_random(sim), SECOND));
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
    struct stripes *before = fleet->stripes != NULL ? stripes_copy(fleet->stripes) : NULL;
    CHECK(sim_call(fleet->nodes[node].machine, core, get_status, &fleet->nodes[node].cores[core]));
    CHECK_EQ(status->health == CLUSTER_HEALTHY, status->waiting_for[0] == '\0');
    // The leader answered at some time between the two.
    int32_t claimed = (int32_t)status->failures_tolerated;
    CHECK(before == NULL || claimed == 0 || claimed <= stripes_tolerance(before, status->map) ||
          claimed <= stripes_tolerance(fleet->stripes, status->map));
    CHECK(status->health != CLUSTER_HEALTHY ||
          status->failures_tolerated == status->map->parity_pieces);
    free(before);
    return status;
}

const struct cluster_map *fleet_map(const struct fleet *fleet)
{
    return fleet->history->newest;
}

uint32_t fleet_journals_on(const struct fleet *fleet, uint32_t drive)
{
    const struct cluster_map *map = fleet_map(fleet);
    uint32_t count = 0;
    for (const struct map_shard *shard = map->shards; shard < map->shards + map->shard_count;
         shard++) {
        for (uint32_t i = 0; i < shard->journal_set_size; i++) {
            count += shard->journal_set[i] == drive ||
                     (shard->next_journal_set_size > 0 && shard->next_journal_set[i] == drive);
        }
    }
    return count;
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
        if (clock_now() - began > FLEET_PATIENCE) {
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
        if (clock_now() - began > FLEET_PATIENCE) {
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
        CHECK(clock_now() - began < FLEET_PATIENCE);
        fiber_sleep(20 * MILLISECOND);
        fleet_wait_for_health(fleet, fleet->shape.node_count, CLUSTER_HEALTHY);
    }
    const struct cluster_map *map = fleet_map(fleet);
    for (uint32_t i = 0; i < map->shard_count; i++) {
        CHECK_EQ(map->shards[i].owner, map->shards[i].home);
    }
    sim_progress(fleet->sim);
}
