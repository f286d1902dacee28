#include "admin/api/operations.h"

#include "admin/api/check.h"
#include "admin/api/status.h"
#include "admin/version.h"
#include "base/memory.h"
#include "cluster/map_codec.h"
#include "net/address.h"

static void put_health(struct operation_call *call, const struct node_health *health)
{
    json_put_text(call->output, "health", cluster_health_name(health->health));
    json_put_number(call->output, "failures_tolerated", health->failures_tolerated);
    json_put_text(call->output, "waiting_for", health->waiting_for);
    json_put_text(call->output, "node", call->node->self->name);
    json_put_text(call->output, "state", node_phase_name(health->phase));
}

static int show_health(struct operation_call *call)
{
    struct node_health health = call->node->health(call->node);
    put_health(call, &health);
    call->is_unavailable = health.health == CLUSTER_UNAVAILABLE;
    return 0;
}

static int show_status(struct operation_call *call)
{
    struct node_health health = call->node->health(call->node);
    put_health(call, &health);
    if (health.status != NULL) {
        status_put_cluster(call->output, health.status, call->node->config);
    }
    return 0;
}

static int show_node(struct operation_call *call)
{
    const struct node_report *report = call->node->report(call->node);
    struct json output = call->output;
    json_put_text(output, "name", call->node->self->name);
    json_put_text(output, "address", net_ip_text(call->node->self->address).text);
    json_put_text(output, "version", WEFT_VERSION);
    json_put_text(output, "state", node_phase_name(report->phase));
    json_put_text(output, "obstacle", report->obstacle.message);
    json_put_base64(output, "cluster_id", report->cluster_id,
                    report->has_cluster ? MAP_ID_BYTES : 0);
    json_put_number(output, "threads", report->core_count);
    struct json drives = json_put_array(output, "drives");
    for (uint32_t i = 0; i < report->device_count; i++) {
        const struct block_device *device = report->devices[i];
        struct json drive = json_append_object(drives);
        json_put_text(drive, "name", device->name);
        json_put_text(drive, "serial", device->serial);
        json_put_text(drive, "model", device->model);
        json_put_number(drive, "size_bytes", device->size_bytes);
        json_put_text(drive, "description", report->inspections[i].description);
    }
    return 0;
}

static struct cluster_map *get_map(yyjson_val *input)
{
    size_t capacity = strlen(json_get_text(input, "map")) + 1;
    uint8_t *bytes = memory_allocate(capacity);
    struct wire_reader reader = wire_reader(bytes, json_get_base64(input, "map", bytes, capacity));
    struct cluster_map *map = map_decode(&reader);
    free(bytes);
    return map;
}

static int claim_node(struct operation_call *call)
{
    struct tls_certificate certificate;
    int status = tls_certificate_from_pem(json_get_text(call->input, "certificate"), &certificate,
                                          &call->error);
    if (status != 0) {
        return error_prefix(&call->error, -EINVAL, "\"certificate\"");
    }
    struct cluster_map *map = get_map(call->input);
    if (map == NULL) {
        return error_set(&call->error, -EINVAL, "\"map\" is not a cluster map in base64");
    }
    status = call->node->claim(call->node, map, &certificate, &call->error);
    map_free(map);
    return status;
}

static int start_node(struct operation_call *call)
{
    uint8_t id[MAP_ID_BYTES];
    if (json_get_base64(call->input, "cluster_id", id, sizeof id) != sizeof id) {
        return error_set(&call->error, -EINVAL, "\"cluster_id\" is not %zu bytes in base64",
                         sizeof id);
    }
    return call->node->start(call->node, id, &call->error);
}

const struct operation operations[OPERATION_COUNT] = {
    [OPERATION_HEALTH] = {"health", "Tell whether this node serves", "GET", "/health",
                          .is_public = true, .run = show_health},
    [OPERATION_STATUS] = {"status", "Show the cluster's health, nodes, drives and space", "GET",
                          "/api/v1/status", .run = show_status},
    [OPERATION_FS_CHECK] = {"fs check", "Verify links, orphans and space accounting", "POST",
                            "/api/v1/fs/check", .run = check_operation_run},
    [OPERATION_NODE_SHOW] = {"node show", "Show this node's state and drives", "GET",
                             "/api/v1/node", .run = show_node},
    [OPERATION_NODE_CLAIM] = {"node claim", "Claim this node's blank drives for a new cluster",
                              "POST", "/api/v1/node/claim", .run = claim_node},
    [OPERATION_NODE_START] = {"node start", "Start this node, once all nodes are claimed", "POST",
                              "/api/v1/node/start", .run = start_node},
};
