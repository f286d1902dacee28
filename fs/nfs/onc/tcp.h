// ONC RPC over TCP: record marking, a fiber for each call, and the limits that bound memory.
#pragma once

#include "fs/nfs/onc/call.h"

// A larger record closes its connection.
#define ONC_RECORD_MAX (MIB + 4 * KIB)

// How one core's connections spend their memory. docs/memory.md has the figures.
struct onc_limits {
    size_t calls;       // from their start until their reply has left
    size_t large_bytes; // once for records, and once for replies
    size_t read_ahead_bytes;
    // A connection beyond these displaces the one of its kind that has been quiet for longest.
    size_t client_connections;
    size_t stranger_connections;
};

// 0 gives the highest limits.
struct onc_limits onc_limits(uint64_t memory_bytes);

// How long a peer may take over one record, or leave its replies unread. The shorter time holds
// while others wait for the memory that it ties up, and the peer's own wait for that memory counts
// towards it, but for the grace. Otherwise each in a queue of stalled peers would add its time.
#define ONC_STALL_TIMEOUT (60 * SECOND)
#define ONC_CONTENDED_STALL_TIMEOUT (2 * SECOND)
#define ONC_CONTENDED_GRACE (250 * MILLISECOND)

// A core that has not run for longer closes its connections, and starts none of their calls. Their
// clients may have had them done through another node, so long ago that the shards have forgotten.
#define ONC_STANDSTILL_MAX (60 * SECOND)

// One core's connections, on any number of ports.
struct onc_tcp;

// `service` must last as long as the result.
struct onc_tcp *onc_tcp_create(const struct onc_service *service, struct onc_limits limits);

// All of its connections must have ended.
void onc_tcp_destroy(struct onc_tcp *tcp);

// A stream_handler whose context is a `struct onc_tcp`.
void onc_tcp_serve(void *context, struct stream *stream);
