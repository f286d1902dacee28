// Calls between nodes.
//
// Each core has its own `struct rpc`, with one outgoing connection to each peer, opened on first
// use. A request runs in a fiber of its own, on whichever core accepted the connection. Requests
// and replies made in one turn share a system call. A call to the node itself skips the network,
// and otherwise behaves the same. Nothing is ever sent twice: retries are the caller's business.
#pragma once

#include "base/wire.h"
#include "net/network.h"

#define RPC_ARGUMENTS_MAX (64 * KIB) // and results
#define RPC_PAYLOAD_MAX (8 * MIB)

// A method is a service's base, plus a number below 32 from the service's own header.
enum rpc_service {
    RPC_SERVICE_CLUSTER = 0,
    RPC_SERVICE_CHUNKS = 32,
    RPC_SERVICE_SHARD_PEERS = 64,
    RPC_SERVICE_FILES = 96,
    RPC_METHOD_LIMIT = 128,
};

// Proves who is at the other end of a new stream, before any request: certificates on real
// networks. On success no byte past the handshake has been read. Neither closes the stream.
struct rpc_authenticator {
    int (*connect)(void *context, struct stream *stream, uint32_t expected_node, uint64_t deadline);
    int (*accept)(void *context, struct stream *stream, uint32_t *node, uint64_t deadline);
    void *context;
};

struct rpc_options {
    struct network *network;
    uint32_t node; // this node's id; ids start at 1
    struct net_address address;
    struct rpc_authenticator authenticator;
    // Finds a peer, without blocking.
    bool (*resolve)(void *context, uint32_t node, struct net_address *address);
    void *resolve_context;
    uint64_t connect_timeout; // for the connection and its handshake
    uint64_t memory_bytes;    // from which net/rpc/limits.h follows; 0 for the highest limits
};

struct rpc;

struct rpc *rpc_create(const struct rpc_options *options);

// Starts to accept peers. A method that is not registered yet answers -ENOSYS.
int rpc_listen(struct rpc *rpc);

struct rpc_request {
    uint32_t peer;
    struct wire_reader arguments;
    // From the network it is one slice, as connection_read() gives it: aligned for the drive from
    // 32 KiB up, and below that part of a larger buffer. A local call passes the caller's slices.
    struct payload payload;
    struct wire_writer results;
    struct payload reply_payload;
    bool reply_payload_is_checked; // as in struct rpc_call
};

// Returns 0 or a negative errno. Results travel with either. The payloads are released afterwards.
typedef int (*rpc_handler)(void *context, struct rpc_request *request);

// Services call each other over shared connections, so a full one never stops a connection from
// being read. Instead each has its own budget on each core, which local calls share: so many
// requests may run, others wait in order, and those for which no memory is left are answered
// -EBUSY.
void rpc_register(struct rpc *rpc, uint16_t method, rpc_handler handler, void *context);

// Requests from a peer that `admits` turns down are answered -EKEYREVOKED. It must not block.
typedef bool (*rpc_gate)(void *context, uint32_t peer);
void rpc_set_gate(struct rpc *rpc, rpc_gate admits, void *context);

// Tells from a request's arguments how large its reply's payload can be.
typedef size_t (*rpc_measure)(struct wire_reader arguments);

// For a registered method whose replies can be large, so that its budget counts them too.
void rpc_set_measure(struct rpc *rpc, uint16_t method, rpc_measure measure);

struct rpc_call {
    uint32_t node;
    uint16_t method;
    uint64_t timeout;
    const struct wire_writer *arguments; // copied; may be NULL
    const struct payload *payload;       // sent by reference; may be NULL
    // Messages carry a CRC. Set this to leave out a payload that has checksums of its own.
    bool payload_is_checked;

    // Valid from rpc_call() until rpc_call_release(). Small ones are part of a larger buffer, so
    // copy what is kept for long.
    struct wire_reader results;
    struct payload reply_payload;
    struct slice results_storage;
};

// Returns the handler's result, or one of these, which handlers never return:
//   -ENOTCONN    the request was not sent, and never will be
//   -ECONNRESET  the connection broke; the request may have run, or may still
//   -ETIMEDOUT   no reply in time; the request may have run, or may still
//   -EBUSY       the peer's queue was full, and it did not run the request
// Arguments or a payload that are too large give -EMSGSIZE, and such a reply gives -EOVERFLOW.
int rpc_call(struct rpc *rpc, struct rpc_call *call);

// Needed after every rpc_call(), whatever it returned.
void rpc_call_release(struct rpc_call *call);

static inline bool rpc_is_transport_error(int status)
{
    return status == -ENOTCONN || status == -ECONNRESET || status == -ETIMEDOUT || status == -EBUSY;
}

// Drops this core's connection to a node that is known to be down or restarted, which fails the
// calls that wait on it, and forgets any pause between attempts to connect.
void rpc_disconnect(struct rpc *rpc, uint32_t node);

// Has `notice` called, which must not block, whenever a call to another node fails for lack of a
// connection or a reply.
void rpc_watch_failures(struct rpc *rpc, void (*notice)(void *context, uint32_t node),
                        void *context);

// Another rpc for the same core, which only makes calls, on connections of its own. Each of a
// core's lanes has its own number, from 1.
struct rpc *rpc_create_lane(const struct rpc *rpc, uint8_t lane);
