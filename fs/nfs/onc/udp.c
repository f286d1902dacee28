#include "fs/nfs/onc/udp.h"

#include "base/memory.h"
#include "base/sync.h"

#define DATAGRAM_BYTES 2048
#define CALLS_MAX 4
#define ERROR_PAUSE (100 * MILLISECOND)

struct port {
    const struct onc_service *service;
    struct net_address address;
    struct datagram_socket *socket;
    struct mutex receiving;
    struct mutex sending;
};

static void answer(struct port *port, struct onc_call *call, size_t call_bytes)
{
    uint8_t reply[ONC_REPLY_BYTES];

    if (!onc_answer(call, reply)) {
        return;
    }
    size_t padding = xdr_padding(call->tail.size);
    size_t size = call->results.size + call->tail.size + padding;
    if (size > min_u64(call_bytes * ONC_UDP_GROWTH_MAX, sizeof reply)) {
        onc_refuse(call, ONC_SYSTEM_ERR);
    } else if (call->tail.size > 0) {
        uint8_t *room = wire_reserve(&call->results, call->tail.size);
        payload_copy_out(&call->tail, 0, room, call->tail.size);
        wire_put_zeros(&call->results, padding);
    }
    payload_release(&call->tail);

    // The client sends its call again if the reply is lost.
    mutex_lock(&port->sending);
    port->socket->operations->send(port->socket, reply, call->results.size, call->remote);
    mutex_unlock(&port->sending);
}

// Several of these take turns at the socket, so that a call that waits does not hold up the rest.
static void work(void *argument)
{
    struct port *port = argument;
    uint8_t datagram[DATAGRAM_BYTES];

    for (;;) {
        struct onc_call call = {.service = port->service, .local = port->address, .over_udp = true};

        mutex_lock(&port->receiving);
        int64_t size = port->socket->operations->receive(port->socket, datagram, sizeof datagram,
                                                         &call.remote);
        mutex_unlock(&port->receiving);

        if (size < 0) {
            fiber_sleep(ERROR_PAUSE);
        } else if (onc_decode(&call, wire_reader(datagram, size))) {
            call.arguments = wire_reader(datagram + call.header_bytes, size - call.header_bytes);
            answer(port, &call, size);
        }
    }
}

int onc_udp_serve(struct network *network, struct net_address address,
                  const struct onc_service *service)
{
    struct datagram_socket *socket = NULL;
    int result = network_bind(network, address, &socket);
    if (result < 0) {
        return result;
    }
    struct port *port = MEMORY_NEW(struct port);
    *port = (struct port){.service = service, .address = address, .socket = socket};
    for (int i = 0; i < CALLS_MAX; i++) {
        fiber_spawn(work, port);
    }
    return 0;
}
