#include "tests/sim/rack_changes.h"

#include <stdio.h>

#include "base/memory.h"
#include "tests/sim/rack_private.h"

struct request {
    struct cluster_change change;
    struct cluster_map **map;
    struct node *node;
    struct block_device *device;
    uint32_t added;
    int status;
    struct error error;
};

static void send_change(struct node_core *core, void *argument)
{
    struct request *request = argument;
    request->status = cluster_change(core->view, &request->change, request->map, &request->error);
}

int rack_change(struct rack *rack, struct cluster_change change, struct cluster_map **map)
{
    struct request request = {.change = change, .map = map};
    log_info("*** the operator makes change %d, of node %u or drive %u", change.type, change.node,
             change.drive);
    while (!rack_call(rack, rack_pick_node(rack), 0, send_change, &request) ||
           request.status == -ETIMEDOUT) {
        fiber_sleep(rack->shape.failure_timeout / 10);
    }
    if (request.status != 0) {
        log_info("*** the cluster refuses: %s", request.error.message);
    }
    return request.status;
}

static struct sim_machine *make_machine(struct rack *rack, uint32_t node)
{
    char name[16];
    snprintf(name, sizeof name, "node%u", node);
    return sim_machine_create(rack->sim, name, rack->shape.core_count);
}

// `heir_of` lends its name and machine, and may be NULL.
static uint32_t join(struct rack *rack, struct cluster_change change,
                     const struct member_node *heir_of)
{
    const struct rack_shape *shape = &rack->shape;
    struct member_node node = {.rack = rack, .id = rack->node_count + 1};
    ASSERT(node.id <= RACK_NODES_MAX);
    if (heir_of != NULL) {
        memcpy(node.name, heir_of->name, sizeof node.name);
        node.machine = heir_of->machine;
    } else {
        snprintf(node.name, sizeof node.name, "node%u", node.id);
        node.machine = make_machine(rack, node.id);
    }
    struct formation_drive *drives = memory_zeroed(shape->drive_count, sizeof *drives);
    for (uint32_t i = 0; i < shape->drive_count; i++) {
        random_secret(drives[i].uuid, sizeof drives[i].uuid);
        drives[i].chunk_count = drive_chunk_count(shape->drive_bytes, shape->chunk_bytes);
    }
    change.name = node.name;
    change.address = (struct net_address){sim_machine_ip(node.machine), RACK_RPC_PORT};
    change.core_count = shape->core_count;
    change.drives = drives;
    change.drive_count = shape->drive_count;

    // A name and an address are free only once the cluster has seen their holder go down.
    struct cluster_map *map = NULL;
    int status = 0;
    while ((status = rack_change(rack, change, &map)) == -EEXIST && heir_of != NULL) {
        fiber_sleep(shape->failure_timeout / 2);
    }
    if (status != 0 || map->node_count != node.id) {
        sim_fail("%s cannot join as node %u: %s", node.name, node.id, strerror(-status));
    }
    node.domain = map_node(map, node.id)->domain;
    rack->nodes[rack->node_count++] = node;
    rack_form_node(rack_member(rack, node.id), map);
    map_free(map);
    free(drives);
    return node.id;
}

uint32_t rack_add_node(struct rack *rack, uint32_t domain)
{
    return join(rack, (struct cluster_change){.type = CLUSTER_ADD_NODE, .domain = domain}, NULL);
}

uint32_t rack_replace_node(struct rack *rack, uint32_t node, bool is_wiped)
{
    struct member_node *old = rack_member(rack, node);
    struct cluster_change change = {CLUSTER_REPLACE_NODE, .node = node, .domain = old->domain};
    rack_retire_node(rack, node);
    return join(rack, change, is_wiped ? old : NULL);
}

void rack_retire_node(struct rack *rack, uint32_t node)
{
    struct member_node *member = rack_member(rack, node);
    if (member->is_retired) {
        return;
    }
    log_info("*** node%u is gone for good", node);
    sim_machine_cut_power(member->machine);
    member->is_retired = true;
    for (uint32_t i = 0; i < rack->drive_count; i++) {
        rack->drives[i].host = rack->drives[i].host == node ? 0 : rack->drives[i].host;
    }
}

void rack_move_node(struct rack *rack, uint32_t node)
{
    struct member_node *member = rack_member(rack, node);
    sim_machine_cut_power(member->machine);
    member->machine = make_machine(rack, node);
    for (uint32_t i = 0; i < rack->drive_count; i++) {
        if (rack->drives[i].host == node) {
            sim_drive_move(rack->drives[i].drive, member->machine);
        }
    }
    struct cluster_change change = {.type = CLUSTER_SET_ADDRESS, .node = node};
    change.address = (struct net_address){sim_machine_ip(member->machine), RACK_RPC_PORT};
    if (rack_change(rack, change, NULL) != 0) {
        sim_fail("node%u cannot take a new address", node);
    }
    rack_start_node(rack, node);
}

static void add_drive(struct node_core *core, void *argument)
{
    struct request *request = argument;
    request->status = node_add_drive(request->node, request->device, request->change.drive,
                                     &request->added, &request->error);
}

uint32_t rack_add_drive(struct rack *rack, uint32_t node, uint32_t replaced)
{
    struct sim_drive *drive = rack_make_drive(rack, rack_machine(rack, node));
    struct request request = {.change.drive = replaced, .device = sim_drive_device(drive)};
    log_info("*** node%u gets a drive, in exchange for drive %u", node, replaced);
    do {
        fiber_sleep(rack->shape.failure_timeout / 10);
        request.node = rack_node(rack, node);
    } while (!rack_call(rack, node, 0, add_drive, &request) || request.status == -ETIMEDOUT);
    if (request.status != 0) {
        sim_fail("node%u cannot add a drive: %s", node, request.error.message);
    }

    // An attempt that was cut short has left a place in the map that no drive will take.
    ASSERT(request.added > rack->drive_count && request.added <= RACK_DRIVES_MAX);
    rack->drive_count = request.added;
    rack->drives[request.added - 1] = (struct rack_bay){drive, node};
    return request.added;
}

void rack_pull_drive(struct rack *rack, uint32_t drive)
{
    log_info("*** drive %u is gone for good", drive);
    sim_drive_set_faults(rack_drive(rack, drive), (struct sim_drive_faults){.vanished = true});
    rack->drives[drive - 1].host = 0;
}

void rack_move_drive(struct rack *rack, uint32_t drive, uint32_t node)
{
    log_info("*** drive %u moves to node%u", drive, node);
    sim_machine_cut_power(rack_machine(rack, rack_host_of(rack, drive)));
    sim_machine_cut_power(rack_machine(rack, node));
    sim_drive_move(rack_drive(rack, drive), rack_machine(rack, node));
    rack->drives[drive - 1].host = node;
}
