// The messages of the chunk service. Every request begins with a struct chunk_request.
#pragma once

#include "net/rpc.h"
#include "nvme/chunk_store.h"

enum chunk_method {
    CHUNK_METHOD_CREATE =
        RPC_SERVICE_CHUNKS, // count is the class; answers free slots, and the slot
    CHUNK_METHOD_WRITE,     // the payload goes at `first`
    CHUNK_METHOD_READ,      // answers `count` blocks from `first`, and u8 is busy
    CHUNK_METHOD_FREE,      // answers free slots
    CHUNK_METHOD_FENCE,
    CHUNK_METHOD_LIST, // first is the cursor and count the classes; answers a cursor and listings
    CHUNK_METHOD_END,
};

#define CHUNK_LIST_MAX 1024

// A core counts as busy for this long after it has worked for a client, or for a core that has.
// Background work learns that from its reads, and gives way.
#define CHUNK_BUSY_MEMORY (100 * MILLISECOND)

// A method leaves the fields that it does not use at 0.
struct chunk_request {
    uint32_t drive;
    uint32_t epoch;
    struct chunk_address address;
    uint32_t first;
    uint32_t count;
    bool is_busy; // the sender has served clients lately
};

static inline void chunk_address_encode(struct wire_writer *writer, struct chunk_address address)
{
    wire_put_u64(writer, address.name.segment);
    wire_put_u32(writer, address.name.shard);
    wire_put_u8(writer, address.name.piece);
    wire_put_u16(writer, address.name.copy);
    wire_put_u32(writer, address.slot);
}

static inline struct chunk_address chunk_address_decode(struct wire_reader *reader)
{
    struct chunk_address address;
    address.name.segment = wire_get_u64(reader);
    address.name.shard = wire_get_u32(reader);
    address.name.piece = wire_get_u8(reader);
    address.name.copy = wire_get_u16(reader);
    address.slot = wire_get_u32(reader);
    return address;
}

static inline void chunk_request_encode(struct wire_writer *writer,
                                        const struct chunk_request *request)
{
    wire_put_u32(writer, request->drive);
    wire_put_u32(writer, request->epoch);
    chunk_address_encode(writer, request->address);
    wire_put_u32(writer, request->first);
    wire_put_u32(writer, request->count);
    wire_put_u8(writer, request->is_busy);
}

static inline void chunk_request_decode(struct wire_reader *reader, struct chunk_request *request)
{
    request->drive = wire_get_u32(reader);
    request->epoch = wire_get_u32(reader);
    request->address = chunk_address_decode(reader);
    request->first = wire_get_u32(reader);
    request->count = wire_get_u32(reader);
    request->is_busy = wire_get_u8(reader) != 0;
}
