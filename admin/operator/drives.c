#include "admin/operator/drives.h"

#include <strings.h>

#include "admin/operator/inquiry.h"
#include "admin/output.h"
#include "base/memory.h"
#include "base/sync.h"

#define CALLS_AT_ONCE 32

// A look into one node's bays.
struct look {
    const struct remote *remote;
    const struct config_node *node;
    struct semaphore *calls;
    struct remote_call call;
    int status;
    struct error error;
};

static void take_look(struct look *look)
{
    look->call = (struct remote_call){
        .operation = OPERATION_NODE_SHOW,
        .proof = REMOTE_ANY_KEY,
        .timeout = REMOTE_LOOK_TIMEOUT,
    };
    look->status = remote_call(look->remote, look->node, &look->call, &look->error);
}

static bool has_label_of(yyjson_val *bay, yyjson_val *status)
{
    const char *cluster = json_get_text(bay, "cluster_id");
    return cluster[0] != '\0' && strcmp(cluster, json_get_text(status, "cluster_id")) == 0;
}

// ---- Listing

static void take_look_in_turn(void *argument)
{
    struct look *look = argument;
    semaphore_acquire(look->calls, 1);
    take_look(look);
    semaphore_release(look->calls, 1);
}

// Either of `drive`, from the status, and `bay` may be NULL.
static void put_row(struct json list, const char *node, yyjson_val *drive, yyjson_val *bay,
                    const char *state)
{
    struct json row = json_append_object(list);
    json_put_text(row, "node", node);
    json_put_text(row, "state", state);
    if (drive != NULL) {
        json_put_number(row, "id", json_get_number(drive, "id"));
        json_put_flag(row, "leaving", json_get_flag(drive, "leaving"));
        json_put_flag(row, "damaged", json_get_flag(drive, "damaged"));
        json_put_number(row, "raw_bytes", json_get_number(drive, "raw_bytes"));
        json_put_number(row, "raw_free_bytes", json_get_number(drive, "raw_free_bytes"));
    }
    if (bay != NULL) {
        json_put_text(row, "path", json_get_text(bay, "name"));
        json_put_text(row, "serial", json_get_text(bay, "serial"));
        json_put_text(row, "model", json_get_text(bay, "model"));
        json_put_number(row, "size_bytes", json_get_number(bay, "size_bytes"));
        json_put_text(row, "description", json_get_text(bay, "description"));
        json_put_text(row, "trouble", json_get_text(bay, "trouble"));
    }
}

static yyjson_val *bay_of(yyjson_val *status, const struct look *look, yyjson_val *drive)
{
    JSON_FOR_EACH (bay, yyjson_obj_get(look->call.output, "drives")) {
        if (has_label_of(bay, status) &&
            json_get_number(bay, "id") == json_get_number(drive, "id")) {
            return bay;
        }
    }
    return NULL;
}

static void put_members(struct json list, yyjson_val *status, const struct config *config,
                        const struct look *looks)
{
    JSON_FOR_EACH (node, yyjson_obj_get(status, "nodes")) {
        const char *name = json_get_text(node, "name");
        const struct config_node *listed = config_node_named(config, name);
        JSON_FOR_EACH (drive, yyjson_obj_get(node, "drives")) {
            yyjson_val *bay =
                listed != NULL ? bay_of(status, &looks[listed - config->nodes], drive) : NULL;
            put_row(list, name, drive, bay, json_get_text(drive, "state"));
        }
    }
}

static void put_others(struct json list, yyjson_val *status, const struct look *look)
{
    JSON_FOR_EACH (bay, yyjson_obj_get(look->call.output, "drives")) {
        yyjson_val *holder = NULL;
        const char *state = json_get_flag(bay, "blank") ? "blank" : "unused";
        if (has_label_of(bay, status) &&
            inquiry_drive(status, json_get_number(bay, "id"), &holder) == NULL) {
            state = "removed";
        }
        if (strcmp(json_get_text(holder, "name"), look->node->name) != 0) {
            put_row(list, look->node->name, NULL, bay, state);
        }
    }
}

int drives_list(const struct remote *remote, struct json list, struct error *error)
{
    const struct config *config = remote->config;
    struct semaphore calls = {.available = CALLS_AT_ONCE};
    struct look *looks = memory_zeroed(config->node_count, sizeof *looks);
    for (size_t i = 0; i < config->node_count; i++) {
        looks[i] = (struct look){.remote = remote, .node = &config->nodes[i], .calls = &calls};
    }
    fiber_for_each(take_look_in_turn, looks, config->node_count, sizeof *looks);

    yyjson_doc *answer = NULL;
    int status = inquiry_status(remote, &answer, error);
    yyjson_val *cluster = yyjson_doc_get_root(answer);
    put_members(list, cluster, config, looks);
    for (struct look *look = looks; look < looks + config->node_count; look++) {
        put_others(list, cluster, look);
        yyjson_doc_free(look->call.reply);
        if (status == 0 && look->status != 0) {
            output_note("warning: %s", look->error.message);
        }
    }
    yyjson_doc_free(answer);
    free(looks);
    return status;
}

// ---- Adding

int drives_add(const struct remote *remote, const struct config_node *node, const char *name,
               uint32_t replaced, uint32_t *id, struct error *error)
{
    struct json input = json_create();
    json_put_text(input, "drive", name);
    if (replaced != 0) {
        json_put_number(input, "replaces", replaced);
    }
    struct remote_call call = {.operation = OPERATION_DRIVE_ADD};
    int status = remote_change(remote, node, &call, input, error);
    *id = json_get_number(call.output, "id");
    yyjson_doc_free(call.reply);
    if (status == -EKEYREJECTED) {
        output_note("If %s is in no cluster yet, `weft node add` takes it with all its drives",
                    node->name);
    }
    return status;
}

// ---- Wiping

// A node that does not run cannot tell whether a drive is needed, so the cluster is asked.
static int consult(const struct remote *remote, yyjson_val *bay, struct node_wipe *request,
                   struct error *error)
{
    yyjson_doc *answer = NULL;
    struct error silence;
    if (json_get_text(bay, "cluster_id")[0] == '\0' ||
        inquiry_current(remote, &answer, &silence) != 0) {
        return 0;
    }
    yyjson_val *cluster = yyjson_doc_get_root(answer);
    uint32_t id = json_get_number(bay, "id");
    bool is_ours = has_label_of(bay, cluster);
    bool is_needed = is_ours && inquiry_drive(cluster, id, NULL) != NULL;
    yyjson_doc_free(answer);
    request->is_unneeded |= is_ours;
    return is_needed
               ? error_set(error, -EBUSY, NODE_DRIVE_NEEDED, json_get_text(bay, "name"), id, id)
               : 0;
}

int drives_wipe(const struct remote *remote, const struct config_node *node,
                struct node_wipe request, struct error *error)
{
    struct look look = {.remote = remote, .node = node};
    take_look(&look);
    *error = look.error;
    int status = look.status;
    // Namespaces share their serial number. Then only the one with the very path is asked about.
    JSON_FOR_EACH (bay, yyjson_obj_get(look.call.output, "drives")) {
        bool is_meant = request.path[0] != '\0'
                            ? strcmp(json_get_text(bay, "name"), request.path) == 0
                            : strcasecmp(json_get_text(bay, "serial"), request.serial) == 0;
        if (status == 0 && is_meant) {
            status = consult(remote, bay, &request, error);
        }
    }
    yyjson_doc_free(look.call.reply);
    if (status != 0) {
        return status;
    }
    struct json input = json_create();
    json_put_text(input, "serial", request.serial);
    json_put_text(input, "path", request.path);
    json_put_flag(input, "unneeded", request.is_unneeded);
    struct remote_call call = {
        .operation = OPERATION_DRIVE_WIPE,
        .proof = REMOTE_THIS_KEY,
        .key = look.call.key,
    };
    status = remote_change(remote, node, &call, input, error);
    yyjson_doc_free(call.reply);
    return status;
}
