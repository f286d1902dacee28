#include "tests/sim/rack.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/sync.h"
#include "cluster/formation.h"
#include "cluster/member.h"
#include "cluster/status.h"

#define RPC_PORT 7000
#define DEFAULT_MEMORY_BYTES (256 * KIB)
#define HEALTH_PATIENCE (60 * SECOND)

// What a shard may hold in segments that are open, or that wait to be merged or freed.
#define SEGMENTS_PER_SHARD 12

struct member_node {
    struct rack *rack;
    uint32_t id;
    char name[16];
    struct sim_machine *machine;
    struct sim_drive **drives;
    struct node *node;
};

struct rack {
    struct sim *sim;
    struct rack_shape shape;
    struct cluster_map *first_map;
    struct member_node *nodes;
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
    uint64_t chunks = divide_up(SEGMENTS_PER_SHARD * shape.core_count * width, shape.drive_count);
    shape.drive_bytes =
        or_default(shape.drive_bytes, LAYOUT_DRIVE_BYTES_MIN + chunks * shape.chunk_bytes);
    return shape;
}

static void build_machine(struct rack *rack, struct member_node *node, uint32_t id)
{
    const struct rack_shape *shape = &rack->shape;
    node->rack = rack;
    node->id = id;
    snprintf(node->name, sizeof node->name, "node%u", id);
    node->machine = sim_machine_create(rack->sim, node->name, shape->core_count);
    node->drives = memory_zeroed(shape->drive_count, sizeof *node->drives);
    for (uint32_t i = 0; i < shape->drive_count; i++) {
        uint32_t sector_bytes = random_below(sim_random(rack->sim), 2) == 0 ? 512 : 4096;
        node->drives[i] = sim_drive_create(node->machine, shape->drive_bytes, sector_bytes);
    }
}

static void build_map(struct rack *rack)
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
            .address = {sim_machine_ip(rack->nodes[i].machine), RPC_PORT},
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
    struct error error;
    if (formation_build(&formation, &rack->first_map, &error) != 0) {
        sim_fail("cannot form the cluster: %s", error.message);
    }
    free(nodes);
    free(drives);
}

static void claim_drives(void *argument)
{
    struct member_node *node = argument;
    uint32_t count = node->rack->shape.drive_count;
    struct block_device **devices = memory_zeroed(count, sizeof *devices);
    struct drive *drives = memory_zeroed(count, sizeof *drives);
    for (uint32_t i = 0; i < count; i++) {
        devices[i] = sim_drive_device(node->drives[i]);
    }
    struct error error;
    if (node_claim(devices, count, node->rack->first_map, node->id, drives, &error) != 0) {
        sim_fail("%s cannot claim its drives: %s", node->name, error.message);
    }

    // node_claim() is free to number them in another order.
    struct sim_drive **in_order = memory_zeroed(count, sizeof *in_order);
    for (uint32_t i = 0; i < count; i++) {
        in_order[(drives[i].label.identity.drive_id - 1) % count] = node->drives[i];
    }
    free(node->drives);
    node->drives = in_order;
    free(drives);
    free(devices);
}

static void boot(void *argument)
{
    struct member_node *node = argument;
    const struct rack_shape *shape = &node->rack->shape;
    struct core **cores = memory_zeroed(shape->core_count, sizeof *cores);
    struct network **networks = memory_zeroed(shape->core_count, sizeof *networks);
    struct drive *drives = memory_zeroed(shape->drive_count, sizeof *drives);
    struct node_options options = {
        .cores = cores,
        .networks = networks,
        .core_count = shape->core_count,
        .drives = drives,
        .authenticator = sim_authenticator(node->id),
        .failure_timeout = shape->failure_timeout,
        .memory_bytes = shape->memory_bytes * shape->core_count,
    };
    for (uint32_t i = 0; i < shape->core_count; i++) {
        cores[i] = sim_machine_core(node->machine, i);
        networks[i] = sim_machine_network(node->machine, i);
    }

    struct error error;
    for (uint32_t i = 0; i < shape->drive_count; i++) {
        struct block_device *device = sim_drive_device(node->drives[i]);
        if (drive_open(device, &drives[options.drive_count], &error) == 0) {
            options.drive_count++;
        } else {
            log_warning("%s", error.message);
        }
    }
    struct node *started = NULL;
    if (options.drive_count == 0 || node_start(&options, &started, &error) != 0) {
        sim_fail("%s cannot start: %s", node->name, error.message);
    }
    node->node = started;
    free(drives);
    free(networks);
    free(cores);
}

static void start(void *argument)
{
    struct member_node *node = argument;
    if (!sim_machine_is_up(node->machine)) {
        node->node = NULL;
        sim_machine_start(node->machine);
        sim_call(node->machine, 0, boot, node);
    }
}

static void form(void *argument)
{
    struct member_node *node = argument;
    sim_machine_start(node->machine);
    sim_call(node->machine, 0, claim_drives, node);
    sim_call(node->machine, 0, boot, node);
}

struct rack *rack_create(struct sim *sim, const struct rack_shape *shape)
{
    struct rack *rack = MEMORY_NEW(struct rack);
    rack->sim = sim;
    rack->shape = with_defaults(*shape);
    rack->nodes = memory_zeroed(rack->shape.node_count, sizeof *rack->nodes);
    for (uint32_t i = 0; i < rack->shape.node_count; i++) {
        build_machine(rack, &rack->nodes[i], i + 1);
    }
    build_map(rack);
    fiber_for_each(form, rack->nodes, rack->shape.node_count, sizeof *rack->nodes);
    rack_wait_until_healthy(rack);
    return rack;
}

const struct rack_shape *rack_shape(const struct rack *rack)
{
    return &rack->shape;
}

static struct member_node *member_of(struct rack *rack, uint32_t node)
{
    ASSERT(node >= 1 && node <= rack->shape.node_count);
    return &rack->nodes[node - 1];
}

uint32_t rack_domain_of(const struct rack *rack, uint32_t node)
{
    return (node - 1) % rack->shape.domain_count;
}

struct sim_machine *rack_machine(struct rack *rack, uint32_t node)
{
    return member_of(rack, node)->machine;
}

struct sim_drive *rack_drive(struct rack *rack, uint32_t drive)
{
    uint32_t count = rack->shape.drive_count;
    return member_of(rack, (drive - 1) / count + 1)->drives[(drive - 1) % count];
}

struct node *rack_node(struct rack *rack, uint32_t node)
{
    return sim_machine_is_up(rack_machine(rack, node)) ? member_of(rack, node)->node : NULL;
}

void rack_start_node(struct rack *rack, uint32_t node)
{
    start(member_of(rack, node));
}

void rack_start_all(struct rack *rack)
{
    fiber_for_each(start, rack->nodes, rack->shape.node_count, sizeof *rack->nodes);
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
    cluster_status_release(status);
}

void rack_wait_until_healthy(struct rack *rack)
{
    uint64_t deadline = clock_now() + HEALTH_PATIENCE;
    for (uint32_t node = 1; node <= rack->shape.node_count;) {
        struct cluster_status status = {.waiting_for = "its own start"};
        if (rack_call(rack, node, 0, get_status, &status) && status.health == CLUSTER_HEALTHY) {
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
    uint64_t count;
};

static void count_chunks(struct node_core *core, void *argument)
{
    struct census *census = argument;
    uint32_t shard_count = cluster_view_map(core->view)->shard_count;
    for (uint32_t i = 0; i < census->node->drive_count; i++) {
        for (uint32_t shard = 0; shard < shard_count; shard++) {
            struct chunk_listing listings[64];
            uint32_t cursor = 0;
            int count = 0;
            while (
                (count = chunk_store_list(census->node->drives[i].store, shard, 1U << census->class,
                                          &cursor, listings, ARRAY_LENGTH(listings))) > 0) {
                census->count += count;
            }
            ASSERT(count == 0);
        }
    }
}

uint64_t rack_count_chunks(struct rack *rack, enum chunk_class class)
{
    struct census census = {.class = class};
    for (uint32_t node = 1; node <= rack->shape.node_count; node++) {
        census.node = rack_node(rack, node);
        bool counted = rack_call(rack, node, 0, count_chunks, &census);
        ASSERT(counted);
    }
    return census.count;
}
