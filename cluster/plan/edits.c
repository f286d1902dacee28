// What each of the operator's changes does to the map.
#include <stdio.h>

#include "cluster/plan/plan.h"

static int check_node(const struct cluster_map *map, uint32_t id, struct error *error)
{
    const struct map_node *node = map_node(map, id);
    if (node == NULL) {
        return error_set(error, -EINVAL, "the cluster has no node %u", id);
    }
    if (node->state == MAP_NODE_REMOVED) {
        return error_set(error, -EINVAL, "node %s has been removed", node->name);
    }
    return 0;
}

static int check_node_stays(const struct cluster_map *map, uint32_t id, struct error *error)
{
    int status = check_node(map, id, error);
    if (status == 0 && map_node(map, id)->state == MAP_NODE_DRAINING) {
        return error_set(error, -EINVAL, "node %s is being removed: cancel that first",
                         map_node(map, id)->name);
    }
    return status;
}

static void set_retiring(struct map_drive *drive, bool retiring)
{
    if (drive->state == MAP_DRIVE_REMOVED) {
        return;
    }
    drive->retiring = retiring;
    if (drive->state != MAP_DRIVE_LOST) {
        drive->state = retiring ? MAP_DRIVE_DRAINING : MAP_DRIVE_IN_SERVICE;
    }
}

static void set_node_state(struct cluster_map *map, uint32_t id, enum map_node_state state)
{
    if (map->nodes[id - 1].state == state) {
        return;
    }
    map->nodes[id - 1].state = state;
    for (uint32_t i = 0; i < map->drive_count; i++) {
        if (map->drives[i].node == id) {
            set_retiring(&map->drives[i], state == MAP_NODE_DRAINING);
        }
    }
}

static int remove_node(struct cluster_map *map, uint32_t id, struct error *error)
{
    if (map_node(map, id) == NULL) {
        return check_node(map, id, error);
    }
    if (map_node(map, id)->state != MAP_NODE_REMOVED) {
        set_node_state(map, id, MAP_NODE_DRAINING);
    }
    return 0;
}

static bool keeps_a_drive(const struct cluster_map *map, uint32_t node)
{
    for (uint32_t i = 0; i < map->drive_count; i++) {
        if (map->drives[i].node == node && !map->drives[i].retiring) {
            return true;
        }
    }
    return false;
}

// A node that is on its way out, or is dead, holds its name and address no longer.
static bool has_given_way(const struct map_node *node)
{
    return node->state == MAP_NODE_REMOVED || (node->state == MAP_NODE_DRAINING && !node->up);
}

static int check_unique(const struct cluster_map *map, uint32_t id, struct error *error)
{
    const struct map_node *node = map_node(map, id);
    if (node->address.ip == 0 || node->address.port == 0) {
        return error_set(error, -EINVAL, "node %s needs an address and a port", node->name);
    }
    for (const struct map_node *other = map->nodes; other < map->nodes + map->node_count; other++) {
        if (other == node || has_given_way(other)) {
            continue;
        }
        if (strcmp(other->name, node->name) == 0) {
            return error_set(error, -EEXIST, "there is already a node named %s", node->name);
        }
        if (other->address.ip == node->address.ip && other->address.port == node->address.port) {
            return error_set(error, -EEXIST, "node %s already has that address", other->name);
        }
    }
    return 0;
}

static int keep_node(struct cluster_map *map, uint32_t id, struct error *error)
{
    int status = check_node(map, id, error);
    if (status != 0) {
        return status;
    }
    set_node_state(map, id, MAP_NODE_IN_SERVICE);
    if (!keeps_a_drive(map, id)) {
        return error_set(error, -EINVAL,
                         "node %s has no drive left, so its removal cannot be cancelled: add it "
                         "again when that has finished",
                         map_node(map, id)->name);
    }
    return check_unique(map, id, error);
}

static int remove_drive(struct cluster_map *map, uint32_t id, struct error *error)
{
    if (map_drive(map, id) == NULL) {
        return error_set(error, -EINVAL, "the cluster has no drive %u", id);
    }
    struct map_drive *drive = &map->drives[id - 1];
    if (drive->retiring) {
        return 0;
    }
    set_retiring(drive, true);
    if (!keeps_a_drive(map, drive->node)) {
        return error_set(error, -ENOSPC,
                         "drive %u is the last of node %s, which needs one for its state: replace "
                         "the drive, or remove the node",
                         id, map_node(map, drive->node)->name);
    }
    return 0;
}

static int keep_drive(struct cluster_map *map, uint32_t id, struct error *error)
{
    const struct map_drive *drive = map_drive(map, id);
    if (drive == NULL || drive->state == MAP_DRIVE_REMOVED) {
        return error_set(error, -EINVAL, "the cluster has no drive %u, or has removed it", id);
    }
    set_retiring(&map->drives[id - 1], false);
    return check_node_stays(map, drive->node, error);
}

// A new domain takes the first number that no other node has.
static int set_domain(struct cluster_map *map, uint32_t id, uint32_t domain, struct error *error)
{
    if (domain != CLUSTER_NEW_DOMAIN && domain >= map->domain_count) {
        return error_set(error, -EINVAL, "the cluster has no failure domain %u", domain);
    }
    if (domain == CLUSTER_NEW_DOMAIN) {
        bool is_taken[MAP_NODES_MAX + 1] = {false};
        for (uint32_t other = 1; other <= map->node_count; other++) {
            is_taken[map_node(map, other)->domain] |= other != id;
        }
        domain = map_node(map, id)->domain;
        for (uint32_t next = 0; is_taken[domain]; next++) {
            domain = next;
        }
        map->domain_count = max_u64(map->domain_count, domain + 1);
    }
    map->nodes[id - 1].domain = domain;
    return 0;
}

// Drives that the node has already are those of an earlier request.
static int add_drives(struct cluster_map *map, uint32_t node, const struct cluster_change *change,
                      struct error *error)
{
    uint32_t old_count = map->drive_count;
    if (change->drive_count == 0) {
        return error_set(error, -EINVAL, "no drive was given for node %s",
                         map_node(map, node)->name);
    }
    for (uint32_t i = 0; i < change->drive_count; i++) {
        const struct formation_drive *input = &change->drives[i];
        uint32_t id = map_drive_with_uuid(map, input->uuid);
        const struct map_drive *known = map_drive(map, id);
        if (known != NULL && (known->node != node || known->retiring || id > old_count)) {
            return error_set(error, -EEXIST, "the UUID of a new drive is that of drive %u", id);
        }
        if (input->chunk_count == 0) {
            return error_set(error, -EINVAL, "a new drive is too small to hold a chunk");
        }
        if (known == NULL && map->drive_count == MAP_DRIVES_MAX) {
            return error_set(error, -EINVAL, "a cluster can have at most %d drives in its life",
                             MAP_DRIVES_MAX);
        }
        if (known == NULL) {
            struct map_drive *drive = map_append_drive(map);
            memcpy(drive->uuid, input->uuid, sizeof drive->uuid);
            drive->node = node;
            drive->chunk_count = input->chunk_count;
        }
    }
    return 0;
}

static int add_node(struct cluster_map *map, const struct cluster_change *change,
                    struct error *error)
{
    const struct map_drive *first =
        change->drive_count > 0 ? map_drive(map, map_drive_with_uuid(map, change->drives[0].uuid))
                                : NULL;
    if (first != NULL && map_node_named(map, change->name) == first->node) {
        return add_drives(map, first->node, change, error);
    }
    if (change->name[0] == '\0') {
        return error_set(error, -EINVAL, "a node needs a name");
    }
    if (change->core_count == 0 || change->core_count > MAP_CORES_MAX) {
        return error_set(error, -EINVAL, "node %s has %u cores, but must have 1 to %d",
                         change->name, change->core_count, MAP_CORES_MAX);
    }
    if (map->node_count == MAP_NODES_MAX) {
        return error_set(error, -EINVAL, "a cluster can have at most %d nodes in its life",
                         MAP_NODES_MAX);
    }
    struct map_node *node = map_append_node(map);
    snprintf(node->name, sizeof node->name, "%s", change->name);
    node->address = change->address;
    node->core_count = change->core_count;
    int status = check_unique(map, map->node_count, error);
    if (status == 0) {
        status = set_domain(map, map->node_count, change->domain, error);
    }
    return status != 0 ? status : add_drives(map, map->node_count, change, error);
}

static int change_node(struct cluster_map *map, const struct cluster_change *change,
                       struct error *error)
{
    switch (change->type) {
    case CLUSTER_SET_ADDRESS:
        map->nodes[change->node - 1].address = change->address;
        return check_unique(map, change->node, error);
    case CLUSTER_SET_DOMAIN:
        return set_domain(map, change->node, change->domain, error);
    default:
        break;
    }
    int status = check_node_stays(map, change->node, error);
    if (status == 0) {
        status = add_drives(map, change->node, change, error);
    }
    if (status == 0 && change->type == CLUSTER_REPLACE_DRIVE) {
        status = remove_drive(map, change->drive, error);
    }
    return status;
}

// The shards stay on their cores, so there is no lease to wait out. One that is being released is
// about to get a new epoch anyway.
static void renew_journals(struct cluster_map *map, uint32_t drive)
{
    for (struct map_shard *shard = map->shards; shard < map->shards + map->shard_count; shard++) {
        if (map_shard_journals_on(shard, drive) && shard->owner != 0 && !shard->releasing) {
            shard->epoch++;
        }
    }
}

int plan_edit(struct cluster_map *map, const struct facts *facts,
              const struct cluster_change *change, uint64_t request, struct error *error)
{
    int status = 0;
    switch (change->type) {
    case CLUSTER_ADD_NODE:
        return add_node(map, change, error);
    case CLUSTER_REPLACE_NODE:
        status = remove_node(map, change->node, error);
        return status != 0 ? status : add_node(map, change, error);
    case CLUSTER_REMOVE_NODE:
        return remove_node(map, change->node, error);
    case CLUSTER_REMOVE_DRIVE:
        return remove_drive(map, change->drive, error);
    case CLUSTER_KEEP_NODE:
        return keep_node(map, change->node, error);
    case CLUSTER_KEEP_DRIVE:
        return keep_drive(map, change->drive, error);
    case CLUSTER_RENEW_JOURNALS:
        renew_journals(map, change->drive);
        return 0;
    case CLUSTER_START_SCRUB:
        if (map->scrub_request != request) {
            map->scrub_request = request;
            plan_start_scrub(map, facts, true);
        }
        return 0;
    default:
        status = check_node(map, change->node, error);
        return status != 0 ? status : change_node(map, change, error);
    }
}
