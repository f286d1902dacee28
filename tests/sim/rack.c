#include <stdio.h>

#include "base/memory.h"
#include "base/sync.h"
#include "cluster/formation.h"
#include "cluster/member.h"
#include "tests/sim/rack_private.h"

#define DEFAULT_MEMORY_BYTES (256 * KIB)
#define HEALTH_PATIENCE (120 * SECOND)

struct forming {
    struct member_node *node;
    const struct cluster_map *map;
};

struct late_drive {
    struct member_node *node;
    struct block_device *device;
};

static uint64_t or_default(uint64_t value, uint64_t fallback)
{
    return value != 0 ? value : fallback;
}

static struct rack_shape with_defaults(struct rack_shape shape)
{
    shape.data_pieces = or_default(shape.data_pieces, 4);
    shape.parity_pieces = or_default(shape.parity_pieces, 2);
    uint32_t width = shape.data_pieces + shape.parity_pieces;
    shape.node_count = or_default(shape.node_count, width);
    shape.domain_count = or_default(shape.domain_count, shape.node_count);
    shape.core_count = or_default(shape.core_count, 1);
    shape.drive_count = or_default(shape.drive_count, 1);
    shape.chunk_bytes = or_default(shape.chunk_bytes, MIB);
    shape.memory_bytes = or_default(shape.memory_bytes, DEFAULT_MEMORY_BYTES);
    shape.failure_timeout = or_default(shape.failure_timeout, MEMBER_DEFAULT_FAILURE_TIMEOUT);
    uint64_t chunks =
        divide_up(RACK_SEGMENTS_PER_SHARD * shape.core_count * width, shape.drive_count);
    shape.drive_bytes =
        or_default(shape.drive_bytes, LAYOUT_DRIVE_BYTES_MIN + chunks * shape.chunk_bytes);
    return shape;
}

struct sim_drive *rack_make_drive(struct rack *rack, struct sim_machine *machine)
{
    uint32_t sector_bytes = random_below(sim_random(rack->sim), 2) == 0 ? 512 : 4096;
    return sim_drive_create(machine, rack->shape.drive_bytes, sector_bytes);
}

static struct cluster_map *build_map(struct rack *rack)
{
    const struct rack_shape *shape = &rack->shape;
    size_t drive_count = (size_t)shape->node_count * shape->drive_count;
    struct formation_drive *drives = memory_zeroed(drive_count, sizeof *drives);
    for (size_t i = 0; i < drive_count; i++) {
        random_secret(drives[i].uuid, sizeof drives[i].uuid);
        drives[i].chunk_count = drive_chunk_count(shape->drive_bytes, shape->chunk_bytes);
    }
    struct formation_node *nodes = memory_zeroed(shape->node_count, sizeof *nodes);
    for (uint32_t i = 0; i < shape->node_count; i++) {
        nodes[i] = (struct formation_node){
            .name = rack->nodes[i].name,
            .address = {sim_machine_ip(rack->nodes[i].machine), RACK_RPC_PORT},
            .domain = rack_domain_of(rack, i + 1),
            .core_count = shape->core_count,
            .drives = &drives[(size_t)i * shape->drive_count],
            .drive_count = shape->drive_count,
        };
    }

    struct formation formation = {
        .name = "simulated",
        .data_pieces = shape->data_pieces,
        .parity_pieces = shape->parity_pieces,
        .chunk_bytes = shape->chunk_bytes,
        .nodes = nodes,
        .node_count = shape->node_count,
    };
    random_secret(formation.id, sizeof formation.id);
    random_secret(formation.secret, sizeof formation.secret);
    struct cluster_map *map = NULL;
    struct error error;
    if (formation_build(&formation, &map, &error) != 0) {
        sim_fail("cannot form the cluster: %s", error.message);
    }
    free(nodes);
    free(drives);
    return map;
}

static void claim_drives(void *argument)
{
    const struct forming *forming = argument;
    struct member_node *node = forming->node;
    struct rack *rack = node->rack;
    uint32_t count = rack->shape.drive_count;
    struct sim_drive **blanks = memory_zeroed(count, sizeof *blanks);
    struct block_device **devices = memory_zeroed(count, sizeof *devices);
    struct drive *drives = memory_zeroed(count, sizeof *drives);
    for (uint32_t i = 0; i < count; i++) {
        blanks[i] = rack_make_drive(rack, node->machine);
        devices[i] = sim_drive_device(blanks[i]);
    }
    struct error error;
    if (node_claim(devices, count, forming->map, node->id, drives, &error) != 0) {
        sim_fail("%s cannot claim its drives: %s", node->name, error.message);
    }
    ASSERT(forming->map->drive_count <= RACK_DRIVES_MAX);
    rack->drive_count = forming->map->drive_count;
    for (uint32_t i = 0; i < count; i++) {
        rack->drives[drives[i].label.identity.drive_id - 1] =
            (struct rack_bay){blanks[i], node->id};
    }
    free(drives);
    free(devices);
    free(blanks);
}

// Stands in for the appliance's watch over its bays.
static void attach_when_readable(void *argument)
{
    struct late_drive *late = argument;
    struct drive drive;
    struct error error;
    do {
        fiber_sleep(late->node->rack->shape.failure_timeout);
    } while (late->node->node == NULL || drive_open(late->device, &drive, &error) != 0 ||
             node_attach_drive(late->node->node, &drive, &error) != 0);
    free(late);
}

// Each start finds the drives in another order, as after a change of bays.
static uint32_t open_drives(struct member_node *node, struct drive *drives, struct error *error)
{
    struct rack *rack = node->rack;
    uint32_t total = rack->drive_count;
    uint32_t first = random_below(random_of_core(), total);
    uint32_t count = 0;
    for (uint32_t i = 0; i < total; i++) {
        const struct rack_bay *bay = &rack->drives[(first + i) % total];
        if (bay->host != node->id) {
            continue;
        }
        struct late_drive late = {node, sim_drive_device(bay->drive)};
        if (drive_open(late.device, &drives[count], error) == 0) {
            count++;
        } else {
            log_warning("%s", error->message);
            fiber_spawn(attach_when_readable, memory_duplicate(&late, sizeof late));
        }
    }
    return count;
}

static void boot(void *argument)
{
    struct member_node *node = argument;
    const struct rack_shape *shape = &node->rack->shape;
    struct core **cores = memory_zeroed(shape->core_count, sizeof *cores);
    struct network **networks = memory_zeroed(shape->core_count, sizeof *networks);
    struct drive *drives = memory_zeroed(node->rack->drive_count, sizeof *drives);
    uint64_t failures = sim_machine_failed_requests(node->machine);
    struct node_options options = {
        .id = node->id,
        .cores = cores,
        .networks = networks,
        .core_count = shape->core_count,
        .drives = drives,
        .authenticator = sim_authenticator(node->id),
        .failure_timeout = shape->failure_timeout,
        .grace_period = shape->grace_period,
        .scrub_period = shape->scrub_period,
        .memory_bytes = shape->memory_bytes * shape->core_count,
    };
    for (uint32_t i = 0; i < shape->core_count; i++) {
        cores[i] = sim_machine_core(node->machine, i);
        networks[i] = sim_machine_network(node->machine, i);
    }

    struct error error = {0};
    struct node *started = NULL;
    options.drive_count = open_drives(node, drives, &error);
    if (options.drive_count > 0 && node_start(&options, &started, &error) == 0) {
        node->node = started;
    } else if (sim_machine_failed_requests(node->machine) > failures) {
        log_warning("cannot start, with drives that fail: %s", error.message);
    } else {
        sim_fail("%s cannot start: %s", node->name, error.message);
    }
    free(drives);
    free(networks);
    free(cores);
}

static void start(void *argument)
{
    struct member_node *node = argument;
    while (!node->is_retired && !sim_machine_is_up(node->machine)) {
        node->node = NULL;
        sim_machine_start(node->machine);
        if (!sim_call(node->machine, 0, boot, node) || node->node != NULL) {
            return;
        }
        sim_machine_crash(node->machine);
        fiber_sleep(node->rack->shape.failure_timeout);
    }
}

static void form(void *argument)
{
    struct forming *forming = argument;
    struct sim_machine *machine = forming->node->machine;
    sim_machine_start(machine);
    sim_call(machine, 0, claim_drives, forming);
    sim_call(machine, 0, boot, forming->node);
}

void rack_form_node(struct member_node *node, const struct cluster_map *map)
{
    form(&(struct forming){node, map});
}

struct rack *rack_create(struct sim *sim, const struct rack_shape *shape)
{
    struct rack *rack = MEMORY_NEW(struct rack);
    rack->sim = sim;
    rack->shape = with_defaults(*shape);
    rack->node_count = rack->shape.node_count;
    ASSERT(rack->node_count <= RACK_NODES_MAX);
    for (uint32_t i = 0; i < rack->node_count; i++) {
        struct member_node *node = &rack->nodes[i];
        *node = (struct member_node){rack, .id = i + 1, .domain = i % rack->shape.domain_count};
        snprintf(node->name, sizeof node->name, "node%u", node->id);
        node->machine = sim_machine_create(sim, node->name, rack->shape.core_count);
    }
    struct cluster_map *map = build_map(rack);
    struct forming formings[RACK_NODES_MAX];
    for (uint32_t i = 0; i < rack->node_count; i++) {
        formings[i] = (struct forming){&rack->nodes[i], map};
    }
    fiber_for_each(form, formings, rack->node_count, sizeof *formings);
    map_free(map);
    rack_wait_until_healthy(rack);
    return rack;
}

const struct rack_shape *rack_shape(const struct rack *rack)
{
    return &rack->shape;
}

uint32_t rack_node_count(const struct rack *rack)
{
    return rack->node_count;
}

uint32_t rack_drive_count(const struct rack *rack)
{
    return rack->drive_count;
}

struct member_node *rack_member(struct rack *rack, uint32_t node)
{
    ASSERT(node >= 1 && node <= rack->node_count);
    return &rack->nodes[node - 1];
}

bool rack_has_node(const struct rack *rack, uint32_t node)
{
    return !rack->nodes[node - 1].is_retired;
}

uint32_t rack_pick_node(struct rack *rack)
{
    uint32_t node = 0;
    do {
        node = 1 + random_below(sim_random(rack->sim), rack->node_count);
    } while (!rack_has_node(rack, node));
    return node;
}

uint32_t rack_domain_of(const struct rack *rack, uint32_t node)
{
    return rack->nodes[node - 1].domain;
}

struct sim_machine *rack_machine(struct rack *rack, uint32_t node)
{
    return rack_member(rack, node)->machine;
}

struct sim_drive *rack_drive(struct rack *rack, uint32_t drive)
{
    ASSERT(drive >= 1 && drive <= rack->drive_count);
    return rack->drives[drive - 1].drive;
}

uint32_t rack_host_of(const struct rack *rack, uint32_t drive)
{
    return rack->drives[drive - 1].host;
}

struct node *rack_node(struct rack *rack, uint32_t node)
{
    const struct member_node *member = rack_member(rack, node);
    return !member->is_retired && sim_machine_is_up(member->machine) ? member->node : NULL;
}

void rack_start_node(struct rack *rack, uint32_t node)
{
    start(rack_member(rack, node));
}

void rack_start_all(struct rack *rack)
{
    fiber_for_each(start, rack->nodes, rack->node_count, sizeof *rack->nodes);
}

struct core_call {
    rack_function function;
    struct node_core *core;
    void *argument;
};

static void call_with_core(void *argument)
{
    struct core_call *call = argument;
    call->function(call->core, call->argument);
}

bool rack_call(struct rack *rack, uint32_t node, uint32_t core, rack_function function,
               void *argument)
{
    struct node *running = rack_node(rack, node);
    if (running == NULL) {
        return false;
    }
    struct core_call call = {function, &running->cores[core], argument};
    return sim_call(rack_machine(rack, node), core, call_with_core, &call);
}

static void get_status(struct node_core *core, void *status)
{
    cluster_status_get(core->view, status);
}

bool rack_status(struct rack *rack, uint32_t node, struct cluster_status *status)
{
    return rack_call(rack, node, 0, get_status, status);
}

void rack_wait_until_healthy(struct rack *rack)
{
    uint64_t deadline = clock_now() + HEALTH_PATIENCE;
    for (uint32_t node = 1; node <= rack->node_count;) {
        struct cluster_status status = {CLUSTER_DEGRADED, .waiting_for = "its own start"};
        if (rack_status(rack, node, &status)) {
            cluster_status_release(&status);
        }
        if (status.health == CLUSTER_HEALTHY || !rack_has_node(rack, node)) {
            node++;
        } else if (clock_now() < deadline) {
            fiber_sleep(rack->shape.failure_timeout / 10);
        } else {
            sim_fail("the cluster does not become healthy: node%u is waiting for %s", node,
                     status.waiting_for);
        }
    }
    sim_progress(rack->sim);
}

struct census {
    struct node *node;
    enum chunk_class class;
    uint32_t first_shard;
    uint32_t end_shard;
    uint64_t count;
};

static void count_chunks(struct node_core *core, void *argument)
{
    struct census *census = argument;
    uint32_t end = min_u64(census->end_shard, cluster_view_map(core->view)->shard_count);
    for (uint32_t i = 0; i < census->node->drive_count; i++) {
        struct chunk_store *store =
            drive_watch_find(census->node->watch, census->node->drives[i].id);
        for (uint32_t shard = census->first_shard; shard < end && store != NULL; shard++) {
            struct chunk_listing listings[64];
            uint32_t cursor = 0;
            int count = 0;
            while ((count = chunk_store_list(store, shard, 1U << census->class, &cursor, listings,
                                             ARRAY_LENGTH(listings))) > 0) {
                census->count += count;
            }
            ASSERT(count == 0);
        }
    }
}

static uint64_t take_census(struct rack *rack, struct census census)
{
    for (uint32_t node = 1; node <= rack->node_count; node++) {
        census.node = rack_node(rack, node);
        bool counted = rack_call(rack, node, 0, count_chunks, &census);
        ASSERT(counted || !rack_has_node(rack, node));
    }
    return census.count;
}

uint64_t rack_count_chunks(struct rack *rack, enum chunk_class class)
{
    return take_census(rack, (struct census){.class = class, .end_shard = UINT32_MAX});
}

uint64_t rack_count_chunks_of(struct rack *rack, uint32_t shard, enum chunk_class class)
{
    return take_census(
        rack, (struct census){.class = class, .first_shard = shard, .end_shard = shard + 1});
}
