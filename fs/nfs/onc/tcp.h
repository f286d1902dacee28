// ONC RPC over TCP: record marking, a fiber for each call, and the limits that bound memory.
#pragma once

#include "fs/nfs/onc/call.h"

// A larger record closes its connection.
#define ONC_RECORD_MAX (MIB + 4 * KIB)

// Of one core. A connection beyond these displaces the one that has been quiet for longest.
#define ONC_CLIENT_CONNECTIONS_MAX 1024
#define ONC_STRANGER_CONNECTIONS_MAX 32

// How long a peer may take over one record, or leave its replies unread. The shorter time holds
// while others wait for the memory that it ties up.
#define ONC_STALL_TIMEOUT (60 * SECOND)
#define ONC_CONTENDED_STALL_TIMEOUT (2 * SECOND)

// One core's connections, on any number of ports.
struct onc_tcp;

// `service` must last as long as the result.
struct onc_tcp *onc_tcp_create(const struct onc_service *service);

// All of its connections must have ended.
void onc_tcp_destroy(struct onc_tcp *tcp);

// A stream_handler whose context is a `struct onc_tcp`.
void onc_tcp_serve(void *context, struct stream *stream);
