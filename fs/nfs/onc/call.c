#include "fs/nfs/onc/call.h"

#define RPC_VERSION 2
#define MAX_AUTH_BYTES 400
#define MAX_MACHINE_NAME 255

enum {
    CALL = 0,
    REPLY = 1
};
enum {
    MSG_ACCEPTED = 0,
    MSG_DENIED = 1
};
enum {
    RPC_MISMATCH = 0,
    AUTH_ERROR = 1
};
enum {
    AUTH_BADCRED = 1,
    AUTH_BADVERF = 3
};

static bool get_credentials(struct wire_reader *reader, struct onc_credentials *credentials)
{
    uint32_t flavor = wire_get_be32(reader);
    struct wire_reader body = xdr_get_opaque(reader, MAX_AUTH_BYTES);

    if (flavor != AUTH_SYS) {
        credentials->flavor = AUTH_NONE;
        return flavor == AUTH_NONE && !body.failed;
    }
    credentials->flavor = AUTH_SYS;
    wire_get_be32(&body); // the stamp
    xdr_get_opaque(&body, MAX_MACHINE_NAME);
    credentials->uid = wire_get_be32(&body);
    credentials->gid = wire_get_be32(&body);
    credentials->group_count = xdr_get_enum(&body, AUTH_SYS_GROUPS_MAX);
    for (uint32_t i = 0; i < credentials->group_count; i++) {
        credentials->groups[i] = wire_get_be32(&body);
    }
    return !body.failed;
}

static bool get_verifier(struct wire_reader *reader)
{
    uint32_t flavor = wire_get_be32(reader);
    xdr_get_opaque(reader, MAX_AUTH_BYTES);
    return flavor == AUTH_NONE && !reader->failed;
}

static bool offers(const struct onc_call *call, const struct onc_program *program)
{
    return program->number == call->program_number && (program->over_udp || !call->over_udp);
}

static enum onc_outcome find_procedure(struct onc_call *call, uint32_t version)
{
    enum onc_outcome outcome = ONC_PROG_UNAVAIL;

    for (size_t i = 0; i < call->service->program_count; i++) {
        const struct onc_program *program = call->service->programs[i];
        if (!offers(call, program)) {
            continue;
        }
        if (program->version == version) {
            call->program = program;
            return call->procedure < program->procedure_count ? ONC_SUCCESS : ONC_PROC_UNAVAIL;
        }
        outcome = ONC_PROG_MISMATCH;
    }
    return outcome;
}

bool onc_decode(struct onc_call *call, struct wire_reader prefix)
{
    size_t size = prefix.remaining;

    call->xid = wire_get_be32(&prefix);
    uint32_t type = wire_get_be32(&prefix);
    uint32_t rpc_version = wire_get_be32(&prefix);
    if (prefix.failed || type != CALL) {
        return false;
    }
    call->program_number = wire_get_be32(&prefix);
    uint32_t version = wire_get_be32(&prefix);
    call->procedure = wire_get_be32(&prefix);

    if (rpc_version != RPC_VERSION) {
        call->outcome = ONC_RPC_MISMATCH;
    } else if (!get_credentials(&prefix, &call->credentials)) {
        call->outcome = ONC_AUTH_BADCRED;
    } else if (!get_verifier(&prefix)) {
        call->outcome = ONC_AUTH_BADVERF;
    } else {
        call->outcome = find_procedure(call, version);
    }
    call->header_bytes = size - prefix.remaining;
    call->needs = (struct onc_needs){0};
    if (call->outcome == ONC_SUCCESS && call->program->measure != NULL) {
        call->needs = call->program->measure(call, prefix);
    }
    return true;
}

static void put_versions(struct onc_call *call)
{
    uint64_t lowest = UINT32_MAX;
    uint64_t highest = 0;

    for (size_t i = 0; i < call->service->program_count; i++) {
        const struct onc_program *program = call->service->programs[i];
        if (offers(call, program)) {
            lowest = min_u64(lowest, program->version);
            highest = max_u64(highest, program->version);
        }
    }
    wire_put_be32(&call->results, lowest);
    wire_put_be32(&call->results, highest);
}

// Starts the reply afresh.
static void put_header(struct onc_call *call, enum onc_outcome outcome)
{
    struct wire_writer *reply = &call->results;

    *reply = wire_writer(reply->start, reply->capacity);
    wire_put_be32(reply, call->xid);
    wire_put_be32(reply, REPLY);

    if (outcome == ONC_RPC_MISMATCH) {
        wire_put_be32(reply, MSG_DENIED);
        wire_put_be32(reply, RPC_MISMATCH);
        wire_put_be32(reply, RPC_VERSION);
        wire_put_be32(reply, RPC_VERSION);
    } else if (outcome == ONC_AUTH_BADCRED || outcome == ONC_AUTH_BADVERF) {
        wire_put_be32(reply, MSG_DENIED);
        wire_put_be32(reply, AUTH_ERROR);
        wire_put_be32(reply, outcome == ONC_AUTH_BADCRED ? AUTH_BADCRED : AUTH_BADVERF);
    } else {
        wire_put_be32(reply, MSG_ACCEPTED);
        wire_put_be32(reply, AUTH_NONE);
        wire_put_be32(reply, 0); // the verifier's size
        wire_put_be32(reply, outcome);
        if (outcome == ONC_PROG_MISMATCH) {
            put_versions(call);
        }
    }
}

void onc_refuse(struct onc_call *call, enum onc_outcome outcome)
{
    payload_release(&call->tail);
    put_header(call, outcome);
}

bool onc_answer(struct onc_call *call, uint8_t reply[ONC_REPLY_BYTES])
{
    call->results = wire_writer(reply, ONC_REPLY_BYTES);
    call->tail = (struct payload){0};
    put_header(call, call->outcome);
    if (call->outcome != ONC_SUCCESS || call->procedure == 0) {
        return true;
    }

    enum onc_outcome outcome = call->program->serve(call);
    if (outcome == ONC_NO_REPLY) {
        payload_release(&call->tail);
        return false;
    }
    if (call->arguments.failed) {
        onc_refuse(call, ONC_GARBAGE_ARGS);
    } else if (outcome != ONC_SUCCESS) {
        onc_refuse(call, outcome);
    }
    ASSERT(!call->results.failed);
    return true;
}

void onc_append_written(struct onc_call *call, struct slice room, const struct wire_writer *writer)
{
    ASSERT(!writer->failed && writer->start == room.data);
    room.size = writer->size;
    payload_append(&call->tail, room);
}
