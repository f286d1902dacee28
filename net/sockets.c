// A port is one socket, whatever the number of cores. SO_REUSEPORT would let any process of the
// same user join in, and would spread a few connections unevenly. Instead the first core to open a
// TCP port accepts for all, and deals connections in turn. All cores receive from a UDP socket.
#include "net/sockets.h"

#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "kernel_glue/reactor.h"
#include "kernel_glue/socket_owner.h"
#include "net/address.h"
#include "net/sockets_stream.h"
#include "net/tcp_policy.h"

// The kernel ends a dead process's io_uring in the background, and its sockets only after that.
#define BIND_PATIENCE (2 * SECOND)
#define BIND_PAUSE (5 * MILLISECOND)

#define ACCEPT_PAUSE (20 * MILLISECOND)
#define WARNING_INTERVAL (60 * SECOND)
#define BACKLOG_CONNECTIONS 4096

// One core's use of a port.
struct member {
    struct datagram_socket datagram_socket;
    struct socket_network *network;
    struct port *port;
    stream_handler handler;
    void *context;
    struct list_link link; // in the port
};

struct port {
    struct list_link link;
    struct sockets *sockets;
    int type;
    struct net_address address;
    int socket;
    struct list members; // the next to get a connection is first
};

struct sockets {
    pthread_mutex_t lock; // for the ports and their members
    struct list ports;
};

struct socket_network {
    struct network network;
    struct reactor_hook hook;
    struct core *core;
    struct sockets *sockets;
    struct sockets unshared;
    struct socket_streams streams;
};

struct arrival {
    const struct member *member;
    int socket;
    struct net_address remote;
};

static struct socket_network *network_of(struct network *network)
{
    return CONTAINER_OF(network, struct socket_network, network);
}

// Accepted sockets inherit these options from the listener.
static int create_socket(int type)
{
    static const struct {
        int level;
        int name;
        int value;
    } tcp_options[] = {
        // On outgoing connections too, or one's local port could keep a node from restarting.
        {SOL_SOCKET, SO_REUSEADDR, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, NET_KEEPALIVE_IDLE_SECONDS},
        {IPPROTO_TCP, TCP_KEEPINTVL, NET_KEEPALIVE_INTERVAL_SECONDS},
        {IPPROTO_TCP, TCP_KEEPCNT, NET_KEEPALIVE_PROBES},
        {IPPROTO_TCP, TCP_NODELAY, 1},
    };
    int created = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (created < 0) {
        return -errno;
    }
    for (size_t i = 0; type == SOCK_STREAM && i < ARRAY_LENGTH(tcp_options); i++) {
        setsockopt(created, tcp_options[i].level, tcp_options[i].name, &tcp_options[i].value,
                   sizeof(int));
    }
    return created;
}

// ---- Ports

static int open_port(struct sockets *sockets, int type, struct net_address address,
                     struct port **port)
{
    LIST_FOR_EACH (link, &sockets->ports) {
        *port = CONTAINER_OF(link, struct port, link);
        if ((*port)->type == type && (*port)->address.ip == address.ip &&
            (*port)->address.port == address.port && address.port != 0) {
            return 0;
        }
    }
    int socket = create_socket(type);
    if (socket < 0) {
        return socket;
    }
    struct sockaddr_in local = address_for_kernel(address);
    if (bind(socket, (struct sockaddr *)&local, sizeof local) != 0 ||
        (type == SOCK_STREAM && listen(socket, BACKLOG_CONNECTIONS) != 0)) {
        int status = -errno;
        close(socket);
        return status;
    }
    *port = MEMORY_NEW(struct port);
    **port = (struct port){.sockets = sockets, .type = type, .address = address, .socket = socket};
    list_append(&sockets->ports, &(*port)->link);
    return 0;
}

static struct member *find_member(const struct port *port, const struct socket_network *network)
{
    LIST_FOR_EACH (link, &port->members) {
        struct member *member = CONTAINER_OF(link, struct member, link);
        if (member->network == network) {
            return member;
        }
    }
    return NULL;
}

// Returns the number of members that the port had before, or a negative errno.
static int join_port(struct member *member, int type, struct net_address address)
{
    struct sockets *sockets = member->network->sockets;
    uint64_t deadline = clock_now() + BIND_PATIENCE;
    pthread_mutex_lock(&sockets->lock);
    int status;
    while ((status = open_port(sockets, type, address, &member->port)) == -EADDRINUSE &&
           clock_now() < deadline) {
        pthread_mutex_unlock(&sockets->lock);
        fiber_sleep(BIND_PAUSE);
        pthread_mutex_lock(&sockets->lock);
    }
    if (status == 0 && find_member(member->port, member->network) != NULL) {
        status = -EADDRINUSE;
    } else if (status == 0) {
        status = (int)member->port->members.count;
        list_append(&member->port->members, &member->link);
    }
    pthread_mutex_unlock(&sockets->lock);
    return status;
}

static void leave_ports(struct socket_network *network)
{
    struct sockets *sockets = network->sockets;
    pthread_mutex_lock(&sockets->lock);
    LIST_FOR_EACH_SAFE (link, &sockets->ports) {
        struct port *port = CONTAINER_OF(link, struct port, link);
        struct member *member = find_member(port, network);
        if (member != NULL) {
            list_remove(&port->members, &member->link);
            free(member);
        }
        if (list_is_empty(&port->members)) {
            list_remove(&sockets->ports, link);
            close(port->socket);
            free(port);
        }
    }
    pthread_mutex_unlock(&sockets->lock);
}

// ---- Streams

static struct net_user find_remote_user(const struct stream *stream)
{
    struct net_user user = {0};
    if (stream->remote.ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) {
        struct sockaddr_in remote = address_for_kernel(stream->remote);
        struct sockaddr_in local = address_for_kernel(stream->local);
        user.is_known = socket_owner_find(&remote, &local, &user.id) == 0;
    }
    return user;
}

static void serve(void *argument)
{
    struct arrival arrival = *(struct arrival *)argument;
    free(argument);
    const struct member *member = arrival.member;
    struct stream *stream =
        socket_stream_create(&member->network->streams, arrival.socket, arrival.remote);
    stream->remote_user = find_remote_user(stream);
    member->handler(member->context, stream);
}

static void deal(struct port *port, int socket, struct net_address remote)
{
    pthread_mutex_lock(&port->sockets->lock);
    struct list_link *next = list_take_first(&port->members);
    list_append(&port->members, next);
    struct arrival arrival = {CONTAINER_OF(next, struct member, link), socket, remote};
    core_post(arrival.member->network->core, serve, memory_duplicate(&arrival, sizeof arrival));
    pthread_mutex_unlock(&port->sockets->lock);
}

static void accept_connections(void *argument)
{
    struct port *port = argument;
    uint64_t next_warning = 0;
    for (;;) {
        struct sockaddr_in remote = {0};
        socklen_t size = sizeof remote;
        struct reactor_call call;
        io_uring_prep_accept(reactor_call_begin(&call), port->socket, (struct sockaddr *)&remote,
                             &size, SOCK_CLOEXEC);
        int result = reactor_call_wait(&call, NEVER);
        if (result >= 0) {
            deal(port, result, address_from_kernel(&remote));
        } else if (result != -ECONNABORTED) {
            // Out of files or memory. Connections wait in the backlog until some are freed.
            if (clock_now() >= next_warning) {
                next_warning = clock_now() + WARNING_INTERVAL;
                log_warning("cannot accept connections on %s for now: %s",
                            net_address_text(port->address).text, strerror(-result));
            }
            fiber_sleep(ACCEPT_PAUSE);
        }
    }
}

static int listen_on(struct network *network, struct net_address address, stream_handler handler,
                     void *context)
{
    struct member *member = MEMORY_NEW(struct member);
    *member =
        (struct member){.network = network_of(network), .handler = handler, .context = context};
    int earlier = join_port(member, SOCK_STREAM, address);
    if (earlier < 0) {
        free(member);
        return earlier;
    }
    if (earlier == 0) {
        fiber_spawn(accept_connections, member->port);
    }
    return 0;
}

static int connect_to(struct network *network, struct net_address address, uint64_t deadline,
                      struct stream **stream)
{
    int socket = create_socket(SOCK_STREAM);
    if (socket < 0) {
        return socket;
    }
    struct sockaddr_in remote = address_for_kernel(address);
    struct reactor_call call;
    io_uring_prep_connect(reactor_call_begin(&call), socket, (struct sockaddr *)&remote,
                          sizeof remote);
    int status = reactor_call_wait(&call, deadline);
    if (status < 0) {
        close(socket);
        return status;
    }
    struct stream *created = socket_stream_create(&network_of(network)->streams, socket, address);
    // With no listener on a local port, the kernel may pick that port and connect it to itself.
    if (created->local.ip == address.ip && created->local.port == address.port) {
        stream_close(created);
        return -ECONNREFUSED;
    }
    *stream = created;
    return 0;
}

// ---- Datagrams

static int exchange_datagram(struct datagram_socket *socket, bool is_send, struct iovec bytes,
                             struct sockaddr_in *peer)
{
    int file = CONTAINER_OF(socket, struct member, datagram_socket)->port->socket;
    struct msghdr message = {
        .msg_name = peer,
        .msg_namelen = sizeof *peer,
        .msg_iov = &bytes,
        .msg_iovlen = 1,
    };
    struct reactor_call call;
    if (is_send) {
        io_uring_prep_sendmsg(reactor_call_begin(&call), file, &message, 0);
    } else {
        io_uring_prep_recvmsg(reactor_call_begin(&call), file, &message, 0);
    }
    return reactor_call_wait(&call, NEVER);
}

static int64_t receive_datagram(struct datagram_socket *socket, void *into, size_t capacity,
                                struct net_address *from)
{
    struct sockaddr_in peer = {0};
    int result = exchange_datagram(socket, false, (struct iovec){into, capacity}, &peer);
    *from = address_from_kernel(&peer);
    return result;
}

static int send_datagram(struct datagram_socket *socket, const void *bytes, size_t size,
                         struct net_address to)
{
    struct sockaddr_in peer = address_for_kernel(to);
    int result = exchange_datagram(socket, true, (struct iovec){(void *)bytes, size}, &peer);
    return result < 0 ? result : 0;
}

static int bind_to(struct network *network, struct net_address address,
                   struct datagram_socket **socket)
{
    static const struct datagram_operations operations = {receive_datagram, send_datagram};
    struct member *member = MEMORY_NEW(struct member);
    *member = (struct member){.datagram_socket = {&operations}, .network = network_of(network)};
    int earlier = join_port(member, SOCK_DGRAM, address);
    if (earlier < 0) {
        free(member);
        return earlier;
    }
    *socket = &member->datagram_socket;
    return 0;
}

// ---- The network

static uint64_t flush(struct reactor_hook *hook)
{
    socket_streams_flush(&CONTAINER_OF(hook, struct socket_network, hook)->streams);
    return NEVER;
}

static void destroy(struct reactor_hook *hook)
{
    struct socket_network *network = CONTAINER_OF(hook, struct socket_network, hook);
    leave_ports(network);
    socket_streams_destroy(&network->streams);
    free(network);
}

struct sockets *sockets_create(void)
{
    struct sockets *sockets = MEMORY_NEW(struct sockets);
    pthread_mutex_init(&sockets->lock, NULL);
    return sockets;
}

struct network *sockets_network_create(struct sockets *sockets)
{
    static const struct network_operations operations = {listen_on, connect_to, bind_to};
    struct socket_network *network = MEMORY_NEW(struct socket_network);
    network->network.operations = &operations;
    network->hook = (struct reactor_hook){.run = flush, .destroy = destroy};
    network->core = core_current();
    pthread_mutex_init(&network->unshared.lock, NULL);
    network->sockets = sockets != NULL ? sockets : &network->unshared;
    reactor_add_hook(&network->hook);
    return &network->network;
}
