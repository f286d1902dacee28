// How one core's RPC spends its memory. docs/memory.md has the figures.
#pragma once

#include "net/rpc.h"

#define RPC_METHODS_PER_SERVICE 32
#define RPC_SERVICE_COUNT (RPC_METHOD_LIMIT / RPC_METHODS_PER_SERVICE)

struct rpc_limits {
    // Of each service. One that holds nothing takes a request of any size.
    size_t running;
    size_t waiting;
    size_t service_bytes[RPC_SERVICE_COUNT]; // of requests that run or wait, with their replies

    // A connection with more than this queued takes no more calls, or is not read.
    size_t queued_bytes;
    // Of replies to all callers. Past it, those with more than an equal share are refused.
    size_t unsent_bytes;
    size_t read_ahead_bytes;

    size_t strangers; // streams that are not authenticated yet
};

// As for `memory_bytes` in struct rpc_options.
struct rpc_limits rpc_limits(uint64_t memory_bytes);
