#include "admin/api/operations.h"

#include "admin/api/changes.h"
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
    if (health->status != NULL) {
        status_put_summary(call->output, health->status);
    }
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

static void put_bay(struct json drive, const struct node_bay *bay)
{
    json_put_text(drive, "name", bay->device->name);
    json_put_text(drive, "serial", bay->device->serial);
    json_put_text(drive, "model", bay->device->model);
    json_put_number(drive, "size_bytes", bay->device->size_bytes);
    json_put_text(drive, "description", bay->inspection.description);
    json_put_text(drive, "trouble", bay->trouble);
    json_put_flag(drive, "blank",
                  bay->inspection.state == DRIVE_BLANK ||
                      bay->inspection.state == DRIVE_HALF_CLAIMED);
    if (bay->inspection.state == DRIVE_CLAIMED) {
        const struct drive_identity *identity = &bay->inspection.label.identity;
        json_put_base64(drive, "cluster_id", identity->cluster_id, DRIVE_ID_BYTES);
        json_put_number(drive, "id", identity->drive_id);
    }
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
    json_put_number(output, "id", report->id);
    json_put_number(output, "threads", report->core_count);
    struct json drives = json_put_array(output, "drives");
    for (uint32_t i = 0; i < report->bay_count; i++) {
        if (!report->bays[i].is_gone) {
            put_bay(json_append_object(drives), &report->bays[i]);
        }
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

static int wipe_drive(struct operation_call *call)
{
    struct node_wipe request = {
        .serial = json_get_text(call->input, "serial"),
        .path = json_get_text(call->input, "path"),
        .is_unneeded = json_get_flag(call->input, "unneeded"),
    };
    return call->node->wipe_drive(call->node, &request, &call->error);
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
    [OPERATION_NODE_CLAIM] = {"node claim", "Claim this node's blank drives for a cluster", "POST",
                              "/api/v1/node/claim", .run = claim_node},
    [OPERATION_NODE_START] = {"node start", "Start this node, once it is claimed", "POST",
                              "/api/v1/node/start", .run = start_node},
    [OPERATION_NODE_ADMIT] = {"node admit", "Give a waiting node a place in the map", "POST",
                              "/api/v1/node/admit", .run = changes_admit_node},
    [OPERATION_NODE_DRAIN] = {"node drain", "Empty a working node, and then remove it", "POST",
                              "/api/v1/node/drain", .run = changes_drain_node},
    [OPERATION_NODE_REMOVE] = {"node remove", "Remove a node, working or not", "POST",
                               "/api/v1/node/remove", .run = changes_remove_node},
    [OPERATION_NODE_KEEP] = {"node keep", "Cancel a node's removal", "POST", "/api/v1/node/keep",
                             .run = changes_keep_node},
    [OPERATION_DRIVE_ADD] = {"drive add", "Claim one of this node's blank drives", "POST",
                             "/api/v1/drive/add", .run = changes_add_drive},
    [OPERATION_DRIVE_DRAIN] = {"drive drain", "Empty a working drive, and then remove it", "POST",
                               "/api/v1/drive/drain", .run = changes_drain_drive},
    [OPERATION_DRIVE_REMOVE] = {"drive remove", "Remove a drive, working or not", "POST",
                                "/api/v1/drive/remove", .run = changes_remove_drive},
    [OPERATION_DRIVE_KEEP] = {"drive keep", "Cancel a drive's removal", "POST",
                              "/api/v1/drive/keep", .run = changes_keep_drive},
    [OPERATION_DRIVE_WIPE] = {"drive wipe", "Make one of this node's drives blank", "POST",
                              "/api/v1/drive/wipe", .run = wipe_drive},
    [OPERATION_SCRUB_START] = {"scrub start", "Check and repair all stored data", "POST",
                               "/api/v1/scrub/start", .run = changes_start_scrub},
};
