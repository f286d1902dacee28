#include "ec/chunk.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/fiber.h"
#include "ec/chunk_protocol.h"
#include "ec/ec_private.h"

#define REQUEST_BYTES 64
#define BUSY_PAUSE MILLISECOND

// A block that cannot be read says little about the drive's others.
static bool drive_answered(enum chunk_method method, int status)
{
    return status == 0 || status == -ENOSPC || status == -ESTALE || status == -ENOENT ||
           (status == -EIO && method == CHUNK_METHOD_READ);
}

// The caller releases `call`.
static int call_drive(struct ec *ec, struct chunk_request *request, struct rpc_call *call)
{
    const struct cluster_map *map = cluster_view_map(ec->view);
    if (!map_drive_is_up(map, request->drive)) {
        return -EHOSTDOWN;
    }

    // A late read has another way to its bytes, so it gives up sooner.
    uint64_t usual = cluster_view_failure_timeout(ec->view);
    usual = call->method == CHUNK_METHOD_READ ? usual / 2 : usual;

    uint8_t bytes[REQUEST_BYTES];
    struct wire_writer arguments = wire_writer(bytes, sizeof bytes);
    request->is_busy = clock_now() < ec->serving_until;
    chunk_request_encode(&arguments, request);
    call->node = map_drive(map, request->drive)->node;
    call->arguments = &arguments;
    call->timeout = ec_drive_timeout(ec, request->drive, usual);

    int status = rpc_call(ec->rpc, call);
    for (uint64_t waited = 0; status == -EBUSY && waited < usual; waited += BUSY_PAUSE) {
        rpc_call_release(call);
        fiber_sleep(BUSY_PAUSE);
        status = rpc_call(ec->rpc, call);
    }
    call->arguments = NULL;
    if ((call->method == CHUNK_METHOD_CREATE || call->method == CHUNK_METHOD_FREE) &&
        call->results.remaining > 0) {
        ec_note_free_slots(ec, request->drive, wire_get_u32(&call->results));
    }
    counter_add(COUNTER_FENCED_CHANGES, status == -ESTALE);
    ec_note_drive(ec, request->drive, drive_answered(call->method, status));
    return status;
}

static int call_without_results(struct ec *ec, enum chunk_method method,
                                struct chunk_request *request, const struct payload *payload)
{
    struct rpc_call call = {.method = method, .payload = payload};
    int status = call_drive(ec, request, &call);
    rpc_call_release(&call);
    return status;
}

int chunk_create(struct ec *ec, struct chunk *chunk, enum chunk_class class, uint32_t epoch)
{
    struct chunk_request request = {chunk->drive, epoch, chunk->address, .count = class};
    struct rpc_call call = {.method = CHUNK_METHOD_CREATE};
    int status = call_drive(ec, &request, &call);

    if (status == 0) {
        chunk->address.slot = wire_get_u32(&call.results);
        status = call.results.failed ? -EPROTO : 0;
    }
    rpc_call_release(&call);
    return status;
}

int chunk_write(struct ec *ec, struct chunk chunk, uint32_t epoch, uint32_t first_block,
                const struct payload *blocks)
{
    struct chunk_request request = {chunk.drive, epoch, chunk.address, .first = first_block};
    return call_without_results(ec, CHUNK_METHOD_WRITE, &request, blocks);
}

int chunk_read(struct ec *ec, struct chunk chunk, uint32_t first_block, uint32_t block_count,
               struct slice *blocks)
{
    struct chunk_request request = {chunk.drive, 0, chunk.address, first_block,
                                    .count = block_count};
    struct rpc_call call = {.method = CHUNK_METHOD_READ};
    int status = call_drive(ec, &request, &call);

    if (status == 0 && call.reply_payload.size != block_count * BLOCK_BYTES) {
        status = -EPROTO;
    }
    if (status == 0) {
        *blocks = payload_flatten(&call.reply_payload, 0, call.reply_payload.size);
    }
    if (wire_get_u8(&call.results) != 0) {
        ec->others_busy_until = clock_now() + CHUNK_BUSY_MEMORY;
    }
    rpc_call_release(&call);
    return status;
}

int chunk_free(struct ec *ec, struct chunk chunk, uint32_t epoch)
{
    struct chunk_request request = {.drive = chunk.drive, .epoch = epoch, .address = chunk.address};
    return call_without_results(ec, CHUNK_METHOD_FREE, &request, NULL);
}

int chunk_fence(struct ec *ec, uint32_t drive, uint32_t shard, uint32_t epoch)
{
    struct chunk_request request = {.drive = drive, .epoch = epoch, .address.name.shard = shard};
    return call_without_results(ec, CHUNK_METHOD_FENCE, &request, NULL);
}

int chunk_list(struct ec *ec, uint32_t drive, uint32_t shard, uint32_t classes, chunk_visitor visit,
               void *context)
{
    struct chunk_request request = {.drive = drive, .address.name.shard = shard, .count = classes};
    bool more = true;
    int status = 0;

    while (more && status == 0) {
        struct rpc_call call = {.method = CHUNK_METHOD_LIST};
        status = call_drive(ec, &request, &call);
        request.first = wire_get_u32(&call.results);
        more = call.results.remaining > 0;

        while (status == 0 && call.results.remaining > 0) {
            struct chunk chunk = {drive, chunk_address_decode(&call.results)};
            status = call.results.failed ? -EPROTO : visit(context, chunk);
        }
        if (status == 0 && call.results.failed) {
            status = -EPROTO;
        }
        rpc_call_release(&call);
    }
    return status;
}
