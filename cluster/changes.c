// Carries an operator's change to the leader, and the outcome back. plan/edits.c makes it.
#include "cluster/changes.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "cluster/encoding.h"
#include "cluster/leader.h"
#include "cluster/member_private.h"

#define PATIENCE_IN_TIMEOUTS 5
#define DRIVE_BYTES (MAP_ID_BYTES + 4)

struct request {
    uint64_t name; // the same in each retry
    struct cluster_change change;
};

struct outcome {
    int status;
    struct error error;      // if it was refused
    struct cluster_map *map; // if not
};

struct errand {
    struct member *member;
    const struct cluster_change *change;
    struct outcome outcome;
};

static void put_request(const void *subject, struct wire_writer *writer)
{
    const struct request *request = subject;
    const struct cluster_change *change = &request->change;
    wire_put_u64(writer, request->name);
    wire_put_u8(writer, change->type);
    wire_put_u32(writer, change->node);
    wire_put_u32(writer, change->drive);
    wire_put_string(writer, change->name != NULL ? change->name : "");
    wire_put_u32(writer, change->address.ip);
    wire_put_u16(writer, change->address.port);
    wire_put_u32(writer, change->domain);
    wire_put_u32(writer, change->core_count);
    wire_put_u32(writer, change->drive_count);
    for (uint32_t i = 0; i < change->drive_count; i++) {
        wire_put_bytes(writer, change->drives[i].uuid, MAP_ID_BYTES);
        wire_put_u32(writer, change->drives[i].chunk_count);
    }
}

// The change points to `name`, and to the drives that are returned, which the caller frees.
static struct formation_drive *get_request(struct wire_reader *reader, struct request *request,
                                           char name[MAP_NAME_BYTES])
{
    struct cluster_change *change = &request->change;
    request->name = wire_get_u64(reader);
    change->type = encoding_get_choice(reader, CLUSTER_CHANGE_TYPE_COUNT - 1);
    change->node = wire_get_u32(reader);
    change->drive = wire_get_u32(reader);
    wire_get_string(reader, name, MAP_NAME_BYTES);
    change->name = name;
    change->address.ip = wire_get_u32(reader);
    change->address.port = wire_get_u16(reader);
    change->domain = wire_get_u32(reader);
    change->core_count = wire_get_u32(reader);
    change->drive_count = encoding_get_count(reader, CLUSTER_CHANGE_DRIVES_MAX, DRIVE_BYTES);
    struct formation_drive *drives = memory_zeroed(change->drive_count, sizeof *drives);
    for (uint32_t i = 0; i < change->drive_count; i++) {
        wire_get_bytes(reader, drives[i].uuid, MAP_ID_BYTES);
        drives[i].chunk_count = wire_get_u32(reader);
    }
    change->drives = drives;
    return drives;
}

static void put_outcome(const void *subject, struct wire_writer *writer)
{
    const struct outcome *outcome = subject;
    wire_put_u8(writer, -outcome->status);
    if (outcome->status == 0) {
        map_encode(outcome->map, writer);
    } else {
        wire_put_string(writer, outcome->error.message);
    }
}

static bool get_outcome(struct wire_reader *reader, struct outcome *outcome)
{
    outcome->status = -wire_get_u8(reader);
    if (outcome->status == 0) {
        outcome->map = map_decode(reader);
    } else {
        wire_get_string(reader, outcome->error.message, sizeof outcome->error.message);
    }
    return !reader->failed;
}

int changes_serve(struct member *member, struct wire_reader *reader, struct payload *reply)
{
    struct request request;
    char name[MAP_NAME_BYTES];
    struct formation_drive *drives = get_request(reader, &request, name);
    struct outcome outcome = {.status = -EBADMSG};
    if (encoding_is_complete(reader)) {
        outcome.status =
            leader_change(member->leader, &request.change, request.name, &outcome.error);
    }
    free(drives);
    if (outcome.status == -EBADMSG || outcome.status == -EAGAIN) {
        return outcome.status;
    }
    outcome.map = member->stored.map;
    payload_append(reply, encoding_run(put_outcome, &outcome));
    return 0;
}

static bool ask_leader(struct member *member, const struct payload *request,
                       struct outcome *outcome)
{
    uint32_t leader = member_leader(member);
    if (leader == 0) {
        return false;
    }
    struct slice bytes;
    int status = peers_call(&member->peers, leader, CLUSTER_METHOD_CHANGE, request,
                            member->periods.failure, &bytes);
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    bool answered = status == 0 && get_outcome(&reader, outcome);
    slice_release(&bytes);
    return answered;
}

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    struct member *member = errand->member;
    struct outcome *outcome = &errand->outcome;
    struct request request = {random_next(random_of_core()) | 1, *errand->change};
    struct payload payload = {0};
    payload_append(&payload, encoding_run(put_request, &request));

    uint64_t deadline = clock_now() + PATIENCE_IN_TIMEOUTS * member->periods.failure;
    while (!ask_leader(member, &payload, outcome)) {
        if (member->is_removed) {
            outcome->status = error_set(&outcome->error, -EINVAL,
                                        "this node has been removed from the cluster: ask another");
            break;
        }
        if (clock_now() >= deadline) {
            outcome->status = error_set(&outcome->error, -ETIMEDOUT,
                                        "no leader has confirmed the change, which may yet take "
                                        "effect: see the cluster's status, and ask again");
            break;
        }
        fiber_sleep(member->periods.beat);
    }
    payload_release(&payload);
    if (outcome->map != NULL) {
        member_adopt_map(member, outcome->map);
    }
}

int cluster_change(struct cluster_view *view, const struct cluster_change *change,
                   struct cluster_map **map, struct error *error)
{
    ASSERT(change->type < CLUSTER_CHANGE_TYPE_COUNT);
    if (change->name != NULL && strlen(change->name) >= MAP_NAME_BYTES) {
        return error_set(error, -EINVAL, "a node's name can have at most %d bytes",
                         MAP_NAME_BYTES - 1);
    }
    if (change->drive_count > CLUSTER_CHANGE_DRIVES_MAX) {
        return error_set(error, -EINVAL, "at most %d drives can be added at once",
                         CLUSTER_CHANGE_DRIVES_MAX);
    }
    struct errand errand = {.member = view_member(view), .change = change};
    core_call(errand.member->first_core, run_errand, &errand);
    if (errand.outcome.status != 0) {
        *error = errand.outcome.error;
    } else if (map != NULL) {
        *map = errand.outcome.map;
    } else {
        map_free(errand.outcome.map);
    }
    return errand.outcome.status;
}
