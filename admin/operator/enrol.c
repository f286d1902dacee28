#include "admin/operator/enrol.h"

#include "admin/output.h"

static int read_report(yyjson_val *report, struct applicant *applicant, struct plan_node *hardware,
                       struct error *error)
{
    applicant->phase = node_phase_named(json_get_text(report, "state"));
    applicant->has_cluster =
        json_get_base64(report, "cluster_id", applicant->cluster_id, MAP_ID_BYTES) == MAP_ID_BYTES;
    applicant->id = json_get_number(report, "id");
    const char *obstacle = json_get_text(report, "obstacle");
    if (obstacle[0] != '\0' || applicant->phase == NODE_STUCK) {
        return error_set(error, -EEXIST, "%s", obstacle);
    }
    if (applicant->phase == NODE_REMOVED) {
        return error_set(error, -EEXIST,
                         "it has been removed from its cluster; run `weft drive wipe` on each of "
                         "its drives first");
    }
    yyjson_val *drives = yyjson_obj_get(report, "drives");
    if (yyjson_arr_size(drives) > ARRAY_LENGTH(hardware->drive_bytes)) {
        return error_set(error, -EINVAL, "it has more than %zu drives",
                         ARRAY_LENGTH(hardware->drive_bytes));
    }
    hardware->core_count = json_get_number(report, "threads");
    hardware->drive_count = yyjson_arr_size(drives);
    for (uint32_t i = 0; i < hardware->drive_count; i++) {
        hardware->drive_bytes[i] = json_get_number(yyjson_arr_get(drives, i), "size_bytes");
    }
    return 0;
}

int enrol_look(const struct remote *remote, struct applicant *applicant, struct plan_node *hardware,
               struct error *error)
{
    struct remote_call call = {
        .operation = OPERATION_NODE_SHOW,
        .proof = REMOTE_ANY_KEY,
        .timeout = REMOTE_LOOK_TIMEOUT,
    };
    int status = remote_call(remote, applicant->node, &call, error);
    if (status != 0) {
        return status;
    }
    applicant->key = call.key;
    status = read_report(call.output, applicant, hardware, error);
    yyjson_doc_free(call.reply);
    return status != 0 ? remote_blame(applicant->node, status, error) : 0;
}

int enrol_claim(const struct remote *remote, const struct applicant *applicant,
                const struct enrolment *enrolment, struct error *error)
{
    const struct config_node *node = applicant->node;
    struct tls_issue issue = {.subject.public_key = applicant->key, .ip = node->address};
    struct tls_identity *identity = &issue.subject.identity;
    identity->role = TLS_ROLE_NODE;
    identity->node = enrolment->id;
    memcpy(identity->name, node->name, sizeof node->name);
    memcpy(identity->cluster_id, enrolment->cluster_id, MAP_ID_BYTES);
    struct tls_certificate certificate;
    int status = tls_certificate_issue(&remote->credential.authority, enrolment->authority_key,
                                       &issue, &certificate, error);
    if (status != 0) {
        return remote_blame(node, status, error);
    }
    char pem[TLS_PEM_BYTES];
    tls_certificate_to_pem(&certificate, pem);
    struct json input = json_create();
    json_put_text(input, "certificate", pem);
    json_put_base64(input, "map", enrolment->map, enrolment->map_bytes);
    struct remote_call call = {
        .operation = OPERATION_NODE_CLAIM,
        .proof = REMOTE_THIS_KEY,
        .key = applicant->key,
    };
    status = remote_change(remote, node, &call, input, error);
    yyjson_doc_free(call.reply);
    return status;
}

int enrol_start(const struct remote *remote, const struct applicant *applicant,
                const uint8_t cluster_id[MAP_ID_BYTES], struct error *error)
{
    struct json input = json_create();
    json_put_base64(input, "cluster_id", cluster_id, MAP_ID_BYTES);
    struct remote_call call = {.operation = OPERATION_NODE_START};
    int status = remote_change(remote, applicant->node, &call, input, error);
    yyjson_doc_free(call.reply);
    return status;
}

void enrol_show(const struct applicant *applicant, const struct plan_node *hardware)
{
    char fingerprint[TLS_FINGERPRINT_BYTES];
    tls_public_key_fingerprint(&applicant->key, fingerprint);
    output_note("%s: drives %u, threads %u, key %s", applicant->node->name, hardware->drive_count,
                hardware->core_count, fingerprint);
}
