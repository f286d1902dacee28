#include "net/rpc/limits.h"

#define MEMORY_BYTES_MAX GIB
#define PARTS 64

// The parts that are not dealt out below are for the stacks of running requests and of handshakes.
static const uint64_t service_parts[RPC_SERVICE_COUNT] = {
    [RPC_SERVICE_CLUSTER / RPC_METHODS_PER_SERVICE] = 2,
    [RPC_SERVICE_CHUNKS / RPC_METHODS_PER_SERVICE] = 32,
    [RPC_SERVICE_SHARD_PEERS / RPC_METHODS_PER_SERVICE] = 2,
    [RPC_SERVICE_FILES / RPC_METHODS_PER_SERVICE] = 6,
};
#define UNSENT_PARTS 8
#define READ_AHEAD_PARTS 2

#define MEMORY_PER_RUNNING_BYTES (192 * KIB)
#define RUNNING_MAX 1024
#define WAITING_MAX 16384
#define MEMORY_PER_STRANGER_BYTES (384 * KIB)
#define STRANGERS_MAX 256

struct rpc_limits rpc_limits(uint64_t memory_bytes)
{
    uint64_t memory = min_u64(memory_bytes != 0 ? memory_bytes : UINT64_MAX, MEMORY_BYTES_MAX);
    struct rpc_limits limits = {
        .running = clamp_u64(memory / MEMORY_PER_RUNNING_BYTES, 1, RUNNING_MAX),
        .waiting = WAITING_MAX,
        .queued_bytes = memory / PARTS * UNSENT_PARTS / 4,
        .unsent_bytes = memory / PARTS * UNSENT_PARTS,
        .read_ahead_bytes = memory / PARTS * READ_AHEAD_PARTS,
        .strangers = clamp_u64(memory / MEMORY_PER_STRANGER_BYTES, 1, STRANGERS_MAX),
    };
    for (size_t i = 0; i < RPC_SERVICE_COUNT; i++) {
        limits.service_bytes[i] = memory / PARTS * service_parts[i];
    }
    return limits;
}
