// The steps are those of create.c, with one more after the look: a member admits the node to the
// map. Again the operator's machine keeps nothing, and the node's state says where to go on:
//
//   blank                  it gets a new id, whatever an earlier attempt was given
//   labels, no identity    it keeps its id, if no node has ever run under that
//   claimed                it only has to start
#include "admin/operator/join.h"

#include "admin/operator/enrol.h"
#include "admin/operator/inquiry.h"
#include "admin/operator/progress.h"
#include "admin/output.h"
#include "base/clock.h"
#include "base/memory.h"
#include "net/address.h"

#define JOIN_TIMEOUT (60 * SECOND)

struct joining {
    const struct remote *remote;
    struct applicant applicant;
    struct plan_node hardware;
    yyjson_val *status;
    uint8_t cluster_id[MAP_ID_BYTES];
    uint64_t deadline;
};

// The map's number for the node's failure domain, or 0 if it is a new one.
static uint64_t find_domain(const struct joining *joining)
{
    const struct config_node *node = joining->applicant.node;
    yyjson_val *former = inquiry_node_named(joining->status, node->name);
    uint64_t own = json_get_number(former, "domain_id");
    JSON_FOR_EACH (member, yyjson_obj_get(joining->status, "nodes")) {
        const char *name = json_get_text(member, "name");
        if (strcmp(name, node->name) == 0) {
            continue;
        }
        const struct config_node *listed = config_node_named(joining->remote->config, name);
        const char *domain = listed != NULL ? listed->domain_name : json_get_text(member, "domain");
        if (strcmp(domain, node->domain_name) == 0) {
            return json_get_number(member, "domain_id");
        }
        own = json_get_number(member, "domain_id") == own ? 0 : own;
    }
    return own;
}

static struct json compose_request(const struct joining *joining)
{
    const struct applicant *applicant = &joining->applicant;
    struct json input = json_create();
    json_put_text(input, "name", applicant->node->name);
    json_put_text(input, "address", net_ip_text(applicant->node->address).text);
    json_put_number(input, "threads", joining->hardware.core_count);
    if (find_domain(joining) != 0) {
        json_put_number(input, "domain_id", find_domain(joining));
    }
    if (applicant->has_cluster) {
        json_put_number(input, "resumes", applicant->id);
    }
    struct json drives = json_put_array(input, "drives");
    for (uint32_t i = 0; i < joining->hardware.drive_count; i++) {
        json_put_number(json_append_object(drives), "size_bytes", joining->hardware.drive_bytes[i]);
    }
    return input;
}

static int cut_short(int status, struct error *error)
{
    output_note("%s", error->message);
    return error_set(error, status, "adding was cut short; run `weft node add` again to resume");
}

static int admit_and_claim(struct joining *joining, struct error *error)
{
    const struct remote *remote = joining->remote;
    struct tls_key authority_key;
    int status =
        credential_load_authority_key(remote->credential_directory.text, &authority_key, error);
    if (status != 0) {
        return status;
    }
    enrol_show(&joining->applicant, &joining->hardware);
    const char *name = joining->applicant.node->name;
    if (!joining->applicant.has_cluster && inquiry_node_named(joining->status, name) != NULL) {
        output_note("It replaces the member of that name, whose data will be rebuilt");
    }
    struct remote_call call = {.operation = OPERATION_NODE_ADMIT};
    status = remote_change(remote, inquiry_speaker(remote, joining->status), &call,
                           compose_request(joining), error);
    if (status != 0) {
        return status;
    }
    size_t capacity = strlen(json_get_text(call.output, "map")) + 1;
    uint8_t *map = memory_allocate(capacity);
    joining->applicant.id = json_get_number(call.output, "id");
    struct enrolment enrolment = {
        .authority_key = &authority_key,
        .cluster_id = joining->cluster_id,
        .id = joining->applicant.id,
        .map = map,
        .map_bytes = json_get_base64(call.output, "map", map, capacity),
    };
    status = enrol_claim(remote, &joining->applicant, &enrolment, error);
    free(map);
    yyjson_doc_free(call.reply);
    return status != 0 ? cut_short(status, error) : 0;
}

static int check_claim(const struct joining *joining, struct error *error)
{
    const struct applicant *applicant = &joining->applicant;
    if (!applicant->has_cluster) {
        return 0;
    }
    bool is_ours = memcmp(applicant->cluster_id, joining->cluster_id, MAP_ID_BYTES) == 0;
    if (!is_ours || inquiry_node(joining->status, applicant->id) == NULL) {
        return error_set(error, -EEXIST, "%s %s; run `weft drive wipe` on each of its drives first",
                         applicant->node->name,
                         is_ours ? "has been removed" : "belongs to another cluster");
    }
    return 0;
}

static int judge_arrival(void *context, yyjson_val *status, struct error *why)
{
    const struct joining *joining = context;
    if (json_get_flag(inquiry_node(status, joining->applicant.id), "up")) {
        return 0;
    }
    return error_set(why, clock_now() < joining->deadline ? -EAGAIN : -ETIMEDOUT,
                     "%s has started, but the cluster has not heard from it",
                     joining->applicant.node->name);
}

static int join(struct joining *joining, struct error *error)
{
    json_get_base64(joining->status, "cluster_id", joining->cluster_id, MAP_ID_BYTES);
    int status = enrol_look(joining->remote, &joining->applicant, &joining->hardware, error);
    if (status == 0) {
        status = check_claim(joining, error);
    }
    if (status == 0 && joining->applicant.phase == NODE_UNCLAIMED) {
        status = admit_and_claim(joining, error);
    }
    if (status != 0) {
        return status;
    }
    status = enrol_start(joining->remote, &joining->applicant, joining->cluster_id, error);
    if (status != 0) {
        return cut_short(status, error);
    }
    joining->deadline = clock_now() + JOIN_TIMEOUT;
    return progress_await(joining->remote, judge_arrival, joining, error);
}

int join_node(const struct remote *remote, const struct config_node *node, uint32_t *id,
              struct error *error)
{
    yyjson_doc *answer = NULL;
    int status = inquiry_current(remote, &answer, error);
    if (status == 0) {
        struct joining joining = {
            .remote = remote,
            .applicant.node = node,
            .status = yyjson_doc_get_root(answer),
        };
        status = join(&joining, error);
        *id = joining.applicant.id;
    }
    yyjson_doc_free(answer);
    return status;
}
