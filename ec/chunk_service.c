#include "ec/chunk_service.h"

#include "base/clock.h"
#include "base/memory.h"
#include "ec/chunk_protocol.h"

typedef int (*chunk_handler)(struct chunk_store *store, const struct chunk_request *chunk,
                             struct rpc_request *request);

struct service {
    chunk_store_finder find;
    void *context;
    uint64_t busy_until;
};

struct method {
    chunk_handler handler;
    struct service *service;
};

static int serve_create(struct chunk_store *store, const struct chunk_request *chunk,
                        struct rpc_request *request)
{
    uint32_t slot = 0;

    if (chunk->count >= CHUNK_CLASS_COUNT || chunk->address.name.segment == 0) {
        return -EINVAL;
    }
    int status = chunk_store_create(store, chunk->address.name, chunk->count, chunk->epoch, &slot);
    wire_put_u32(&request->results, chunk_store_usage(store).free);
    wire_put_u32(&request->results, slot);
    return status;
}

static int serve_write(struct chunk_store *store, const struct chunk_request *chunk,
                       struct rpc_request *request)
{
    if (request->payload.size == 0 || request->payload.size % BLOCK_BYTES != 0) {
        return -EINVAL;
    }
    return chunk_store_write(store, chunk->address, chunk->epoch, chunk->first, &request->payload);
}

static int serve_read(struct chunk_store *store, const struct chunk_request *chunk,
                      struct rpc_request *request)
{
    if (chunk->count == 0 || chunk->count > RPC_PAYLOAD_MAX / BLOCK_BYTES) {
        return -EINVAL;
    }
    struct slice blocks = slice_allocate(chunk->count * BLOCK_BYTES);
    int status = chunk_store_read(store, chunk->address, chunk->first, blocks);
    if (status != 0) {
        slice_release(&blocks);
        return status;
    }
    payload_append(&request->reply_payload, blocks);
    request->reply_payload_is_checked = true; // every reader has its own checksums
    return 0;
}

static size_t measure_read(struct wire_reader arguments)
{
    struct chunk_request chunk;

    chunk_request_decode(&arguments, &chunk);
    return chunk.count * BLOCK_BYTES;
}

static int serve_free(struct chunk_store *store, const struct chunk_request *chunk,
                      struct rpc_request *request)
{
    int status = chunk_store_free(store, chunk->address, chunk->epoch);
    wire_put_u32(&request->results, chunk_store_usage(store).free);
    return status;
}

static int serve_fence(struct chunk_store *store, const struct chunk_request *chunk,
                       struct rpc_request *request)
{
    return chunk_store_fence(store, chunk->address.name.shard, chunk->epoch);
}

static int serve_list(struct chunk_store *store, const struct chunk_request *chunk,
                      struct rpc_request *request)
{
    struct chunk_listing listings[CHUNK_LIST_MAX];
    uint32_t cursor = chunk->first;
    int count = chunk_store_list(store, chunk->address.name.shard, chunk->count, &cursor, listings,
                                 CHUNK_LIST_MAX);
    if (count < 0) {
        return count;
    }
    wire_put_u32(&request->results, cursor);
    for (int i = 0; i < count; i++) {
        chunk_address_encode(&request->results, listings[i].address);
    }
    return 0;
}

static int dispatch(void *context, struct rpc_request *request)
{
    const struct method *method = context;
    struct chunk_request chunk;

    chunk_request_decode(&request->arguments, &chunk);
    if (request->arguments.failed || chunk.address.name.shard >= CHUNK_SHARD_LIMIT) {
        return -EINVAL;
    }
    struct service *service = method->service;
    if (chunk.is_busy) {
        service->busy_until = clock_now() + CHUNK_BUSY_MEMORY;
    }
    if (method->handler == serve_read) {
        wire_put_u8(&request->results, chunk.is_busy || clock_now() < service->busy_until);
    }
    struct chunk_store *store = service->find(service->context, chunk.drive);
    if (store == NULL) {
        return -ENODEV;
    }
    int status = method->handler(store, &chunk, request);
    return rpc_is_transport_error(status) ? -EIO : status;
}

void chunk_service_start(struct rpc *rpc, chunk_store_finder find, void *context)
{
    static const struct {
        enum chunk_method number;
        chunk_handler handler;
    } handlers[] = {
        {CHUNK_METHOD_CREATE, serve_create}, {CHUNK_METHOD_WRITE, serve_write},
        {CHUNK_METHOD_READ, serve_read},     {CHUNK_METHOD_FREE, serve_free},
        {CHUNK_METHOD_FENCE, serve_fence},   {CHUNK_METHOD_LIST, serve_list},
    };

    struct service *service = MEMORY_NEW(struct service);

    *service = (struct service){.find = find, .context = context};
    for (size_t i = 0; i < ARRAY_LENGTH(handlers); i++) {
        struct method *method = MEMORY_NEW(struct method);
        *method = (struct method){handlers[i].handler, service};
        rpc_register(rpc, handlers[i].number, dispatch, method);
    }
    rpc_set_measure(rpc, CHUNK_METHOD_READ, measure_read);
}
