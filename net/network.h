// Byte streams and datagrams over IPv4: the interface that kernel sockets, lwIP and the simulator
// each implement.
//
// Every core has its own `struct network`, and what it opens stays on that core. Calls block the
// calling fiber, and return a negative errno on failure.
#pragma once

#include "base/buffer.h"

// Both fields are in host byte order.
struct net_address {
    uint32_t ip;
    uint16_t port;
};

// The user of this machine who made a connection. Only kernel sockets can tell, on loopback.
struct net_user {
    bool is_known;
    uint32_t id;
};

struct stream;
struct datagram_socket;
struct network;

// One fiber may read while another writes.
struct stream_operations {
    // Waits for at least one byte. Returns their number, 0 at the end, or -ETIMEDOUT at the
    // monotonic `deadline`, after which the stream is still usable.
    int64_t (*read)(struct stream *stream, void *into, size_t capacity, uint64_t deadline);
    // Returns 0 once all is accepted for sending. It may keep references of its own to the slices.
    int (*write)(struct stream *stream, const struct payload *payload);
    // Makes blocked and later reads and writes fail soon. Any fiber may call it, and repeatedly.
    void (*shutdown)(struct stream *stream);
    // Frees the stream, on which no call may be blocked. Accepted bytes are still delivered, unless
    // it was shut down.
    void (*close)(struct stream *stream);
};

struct stream {
    const struct stream_operations *operations;
    struct net_address local;
    struct net_address remote;
    struct net_user remote_user; // of a stream that was accepted
    // Its owner may set this, to have each write wait until the stream holds none of its bytes
    // back. That is slower, but leaves no memory with a peer that does not read.
    bool holds_nothing;
};

// Runs in a new fiber for each connection, and owns the stream.
typedef void (*stream_handler)(void *context, struct stream *stream);

struct datagram_operations {
    // Returns the size of the next datagram, cut to `capacity`.
    int64_t (*receive)(struct datagram_socket *socket, void *into, size_t capacity,
                       struct net_address *from);
    int (*send)(struct datagram_socket *socket, const void *bytes, size_t size,
                struct net_address to);
};

struct datagram_socket {
    const struct datagram_operations *operations;
};

// Ports stay open for the life of the node. Every core must open the same ports, since the world
// deals connections and datagrams over all of them.
struct network_operations {
    int (*listen)(struct network *network, struct net_address address, stream_handler handler,
                  void *context);
    int (*connect)(struct network *network, struct net_address address, uint64_t deadline,
                   struct stream **stream);
    int (*bind)(struct network *network, struct net_address address,
                struct datagram_socket **socket);
};

struct network {
    const struct network_operations *operations;
};

static inline int network_listen(struct network *network, struct net_address address,
                                 stream_handler handler, void *context)
{
    return network->operations->listen(network, address, handler, context);
}

static inline int network_connect(struct network *network, struct net_address address,
                                  uint64_t deadline, struct stream **stream)
{
    return network->operations->connect(network, address, deadline, stream);
}

static inline int network_bind(struct network *network, struct net_address address,
                               struct datagram_socket **socket)
{
    return network->operations->bind(network, address, socket);
}

static inline int64_t stream_read(struct stream *stream, void *into, size_t capacity,
                                  uint64_t deadline)
{
    return stream->operations->read(stream, into, capacity, deadline);
}

static inline int stream_write(struct stream *stream, const struct payload *payload)
{
    return stream->operations->write(stream, payload);
}

static inline void stream_shutdown(struct stream *stream)
{
    stream->operations->shutdown(stream);
}

static inline void stream_close(struct stream *stream)
{
    stream->operations->close(stream);
}
