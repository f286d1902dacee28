#include "admin/api/changes.h"

#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "cluster/changes.h"
#include "config/values.h"

// A machine can be wiped and back before its peers have counted it down.
#define SILENCE_PATIENCE_TIMEOUTS 3

// A map that the leader has just confirmed. It holds until the fiber next blocks.
static int current_map(struct operation_call *call, const struct cluster_map **map)
{
    struct node_health health = call->node->health(call->node);
    if (health.status == NULL || health.status->leader == 0) {
        error_set(&call->error, -EAGAIN, "it is waiting for %s", health.waiting_for);
        return -EAGAIN;
    }
    *map = health.status->map;
    return 0;
}

static int submit(struct operation_call *call, struct cluster_change change,
                  struct cluster_map **map)
{
    return cluster_change(call->node->view(call->node), &change, map, &call->error);
}

static int get_id(struct operation_call *call, const char *key, uint32_t most, uint32_t *id)
{
    uint64_t number = json_get_number(call->input, key);
    *id = (uint32_t)number;
    return number >= 1 && number <= most
               ? 0
               : error_set(&call->error, -EINVAL, "\"%s\" is not a number from 1 to %u", key, most);
}

static bool is_given(const struct operation_call *call, const char *key)
{
    return yyjson_obj_get(call->input, key) != NULL;
}

// ---- Admitting a node

static int read_drives(struct operation_call *call, const struct cluster_map *map,
                       struct formation_drive *drives, uint32_t *count)
{
    yyjson_val *given = yyjson_obj_get(call->input, "drives");
    if (yyjson_arr_size(given) == 0 || yyjson_arr_size(given) > CONFIG_LIST_MAX) {
        return error_set(&call->error, -EINVAL, "\"drives\" is not a list of 1 to %d drives",
                         CONFIG_LIST_MAX);
    }
    *count = yyjson_arr_size(given);
    uint64_t chunk_bytes = (uint64_t)map->chunk_blocks * BLOCK_BYTES;
    for (uint32_t i = 0; i < *count; i++) {
        uint64_t bytes = json_get_number(yyjson_arr_get(given, i), "size_bytes");
        int status = node_count_chunks(bytes, chunk_bytes, &drives[i].chunk_count, &call->error);
        if (status != 0) {
            return status;
        }
        random_secret(drives[i].uuid, sizeof drives[i].uuid);
    }
    return 0;
}

static int read_newcomer(struct operation_call *call, const struct cluster_map *map,
                         struct cluster_change *change)
{
    change->address.port = call->node->config->network.ports.rpc;
    int status = config_parse_address(json_get_text(call->input, "address"), &change->address.ip,
                                      &call->error);
    if (status == 0) {
        status = get_id(call, "threads", CONFIG_THREADS_MAX, &change->core_count);
    }
    change->domain = CLUSTER_NEW_DOMAIN;
    if (status == 0 && is_given(call, "domain_id")) {
        status = get_id(call, "domain_id", map->domain_count, &change->domain);
        change->domain--;
    }
    return status;
}

static void await_silence(struct cluster_view *view, uint32_t node)
{
    uint64_t deadline =
        clock_now() + SILENCE_PATIENCE_TIMEOUTS * cluster_view_failure_timeout(view);
    while (map_node(cluster_view_map(view), node) != NULL &&
           map_node(cluster_view_map(view), node)->up && cluster_view_wait(view, deadline)) {
    }
}

static void put_admission(struct operation_call *call, const struct cluster_map *map, uint32_t id)
{
    size_t size = map_encoded_size(map);
    struct wire_writer writer = wire_writer(memory_allocate(size), size);
    map_encode(map, &writer);
    json_put_number(call->output, "id", id);
    json_put_base64(call->output, "map", writer.start, writer.size);
    free(writer.start);
}

// A node whose claim was cut short keeps its place, as long as no node has ever run in it.
static int resume(struct operation_call *call, const struct cluster_map *map, const char *name)
{
    uint32_t id = map_node_named(map, name);
    if (id == 0 || id != json_get_number(call->input, "resumes") ||
        map_node(map, id)->incarnation != 0 || map_node(map, id)->state != MAP_NODE_IN_SERVICE) {
        return error_set(&call->error, -EEXIST,
                         "%s has drives of the cluster, but not the identity that goes with them; "
                         "remove and wipe those drives first",
                         name);
    }
    put_admission(call, map, id);
    return 0;
}

int changes_admit_node(struct operation_call *call)
{
    const struct cluster_map *map = NULL;
    char name[CONFIG_NAME_BYTES];
    int status = config_parse_name(json_get_text(call->input, "name"), name, &call->error);
    if (status == 0) {
        config_fold_name(name);
        status = current_map(call, &map);
    }
    if (status != 0 || is_given(call, "resumes")) {
        return status != 0 ? status : resume(call, map, name);
    }
    struct formation_drive drives[CONFIG_LIST_MAX];
    struct cluster_change change = {
        .name = name, .node = map_node_named(map, name), .drives = drives};
    change.type = change.node != 0 ? CLUSTER_REPLACE_NODE : CLUSTER_ADD_NODE;
    status = read_newcomer(call, map, &change);
    if (status == 0) {
        status = read_drives(call, map, drives, &change.drive_count);
    }
    struct cluster_map *grown = NULL;
    if (status == 0) {
        await_silence(call->node->view(call->node), change.node);
        status = submit(call, change, &grown);
    }
    if (status == 0) {
        put_admission(call, grown,
                      map_drive(grown, map_drive_with_uuid(grown, drives[0].uuid))->node);
        map_free(grown);
    }
    return status;
}

// ---- Nodes that leave

enum intent {
    INTENT_DRAIN,
    INTENT_REMOVE,
    INTENT_KEEP,
};

// The newest, whether or not it is removed.
static uint32_t last_node_named(const struct cluster_map *map, const char *name)
{
    uint32_t id = map->node_count;
    while (id > 0 && strcasecmp(map->nodes[id - 1].name, name) != 0) {
        id--;
    }
    return id;
}

static int change_node(struct operation_call *call, enum intent intent)
{
    const struct cluster_map *map = NULL;
    int status = current_map(call, &map);
    if (status != 0) {
        return status;
    }
    const char *name = json_get_text(call->input, "name");
    struct cluster_change change = {
        .type = intent == INTENT_KEEP ? CLUSTER_KEEP_NODE : CLUSTER_REMOVE_NODE,
        .node = last_node_named(map, name),
    };
    const struct map_node *node = map_node(map, change.node);
    if (node == NULL) {
        return error_set(&call->error, -ENOENT, "the cluster has no node %.64s", name);
    }
    json_put_number(call->output, "id", change.node);
    if (node->state == MAP_NODE_REMOVED && intent != INTENT_KEEP) {
        return 0;
    }
    if (intent == INTENT_DRAIN && !node->up && node->state == MAP_NODE_IN_SERVICE) {
        return error_set(&call->error, -EBUSY,
                         "%s is down, so it cannot be drained; `weft node remove` rebuilds its "
                         "data from the others",
                         node->name);
    }
    return submit(call, change, NULL);
}

int changes_drain_node(struct operation_call *call)
{
    return change_node(call, INTENT_DRAIN);
}

int changes_remove_node(struct operation_call *call)
{
    return change_node(call, INTENT_REMOVE);
}

int changes_keep_node(struct operation_call *call)
{
    return change_node(call, INTENT_KEEP);
}

// ---- Drives

int changes_add_drive(struct operation_call *call)
{
    const struct cluster_map *map = NULL;
    uint32_t replaced = 0;
    uint32_t id = 0;
    int status = current_map(call, &map);
    if (status == 0 && is_given(call, "replaces")) {
        status = get_id(call, "replaces", map->drive_count, &replaced);
    }
    if (status == 0) {
        status = call->node->add_drive(call->node, json_get_text(call->input, "drive"), replaced,
                                       &id, &call->error);
    }
    json_put_number(call->output, "id", id);
    return status;
}

static int change_drive(struct operation_call *call, enum intent intent)
{
    const struct cluster_map *map = NULL;
    struct cluster_change change = {
        .type = intent == INTENT_KEEP ? CLUSTER_KEEP_DRIVE : CLUSTER_REMOVE_DRIVE,
    };
    int status = current_map(call, &map);
    if (status == 0) {
        status = get_id(call, "id", UINT32_MAX, &change.drive);
    }
    if (status != 0) {
        return status;
    }
    const struct map_drive *drive = map_drive(map, change.drive);
    if (drive == NULL) {
        return error_set(&call->error, -ENOENT, "the cluster has no drive %u", change.drive);
    }
    json_put_number(call->output, "id", change.drive);
    if (drive->state == MAP_DRIVE_REMOVED && intent != INTENT_KEEP) {
        return 0;
    }
    if (intent == INTENT_DRAIN && !map_drive_is_up(map, change.drive) && !drive->retiring) {
        return error_set(&call->error, -EBUSY,
                         "drive %u is down, so it cannot be drained; `weft drive remove` rebuilds "
                         "its data from the others",
                         change.drive);
    }
    return submit(call, change, NULL);
}

int changes_drain_drive(struct operation_call *call)
{
    return change_drive(call, INTENT_DRAIN);
}

int changes_remove_drive(struct operation_call *call)
{
    return change_drive(call, INTENT_REMOVE);
}

int changes_keep_drive(struct operation_call *call)
{
    return change_drive(call, INTENT_KEEP);
}

// ---- Scrubbing

int changes_start_scrub(struct operation_call *call)
{
    const struct cluster_map *before = NULL;
    struct cluster_map *map = NULL;
    int status = current_map(call, &before);
    if (status == 0) {
        status = submit(call, (struct cluster_change){.type = CLUSTER_START_SCRUB}, &map);
    }
    if (status == 0) {
        json_put_number(call->output, "round", map->scrub_round);
        map_free(map);
    }
    return status;
}
