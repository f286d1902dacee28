// Connected kernel sockets as streams. Private to net/sockets*.c.
#pragma once

#include <netinet/in.h>

#include "base/list.h"
#include "net/network.h"

// One core's streams. Zeroed, it has none.
struct socket_streams {
    struct list all;
    struct list unflushed;
    size_t lingering_count;
};

// Takes over a connected socket.
struct stream *socket_stream_create(struct socket_streams *streams, int socket,
                                    struct net_address remote);

// Queues one send for each stream that has bytes waiting. Only a reactor hook may call it.
void socket_streams_flush(struct socket_streams *streams);

// Closes all streams, after the reactor's last request has ended.
void socket_streams_destroy(struct socket_streams *streams);

static inline struct net_address address_from_kernel(const struct sockaddr_in *address)
{
    return (struct net_address){ntohl(address->sin_addr.s_addr), ntohs(address->sin_port)};
}

static inline struct sockaddr_in address_for_kernel(struct net_address address)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons(address.port),
        .sin_addr.s_addr = htonl(address.ip),
    };
}
