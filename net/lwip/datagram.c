#include "net/lwip/datagram.h"

#include <lwip/udp.h>
#include <string.h>

#include "base/memory.h"
#include "base/sync.h"

#define QUEUED_BYTES_MAX (256 * KIB) // more datagrams are dropped

struct datagram {
    struct list_link link;
    struct net_address from;
    size_t size;
    uint8_t bytes[];
};

struct udp_socket {
    struct datagram_socket socket;
    struct udp_pcb *pcb;
    size_t size_max;
    struct list queue;
    size_t queued_bytes;
    struct waitlist receivers;
};

static void on_received(void *argument, struct udp_pcb *pcb, struct pbuf *chain,
                        const ip_addr_t *ip, uint16_t port)
{
    struct udp_socket *socket = argument;
    if (socket->queued_bytes < QUEUED_BYTES_MAX) {
        struct datagram *datagram = memory_allocate(sizeof *datagram + chain->tot_len);
        datagram->from = lwip_address(ip, port);
        datagram->size = pbuf_copy_partial(chain, datagram->bytes, chain->tot_len, 0);
        socket->queued_bytes += sizeof *datagram + datagram->size;
        list_append(&socket->queue, &datagram->link);
        waitlist_wake_one(&socket->receivers);
    }
    pbuf_free(chain);
}

static int64_t receive_datagram(struct datagram_socket *base, void *into, size_t capacity,
                                struct net_address *from)
{
    struct udp_socket *socket = CONTAINER_OF(base, struct udp_socket, socket);
    while (list_is_empty(&socket->queue)) {
        waitlist_wait(&socket->receivers);
    }
    struct datagram *datagram =
        CONTAINER_OF(list_take_first(&socket->queue), struct datagram, link);
    size_t size = min_u64(datagram->size, capacity);
    memcpy(into, datagram->bytes, size);
    *from = datagram->from;
    socket->queued_bytes -= sizeof *datagram + datagram->size;
    free(datagram);
    return (int64_t)size;
}

static int send_datagram(struct datagram_socket *base, const void *bytes, size_t size,
                         struct net_address to)
{
    struct udp_socket *socket = CONTAINER_OF(base, struct udp_socket, socket);
    if (size > socket->size_max) {
        return -EMSGSIZE;
    }
    struct pbuf *packet = pbuf_alloc(PBUF_TRANSPORT, (uint16_t)size, PBUF_RAM);
    memcpy(packet->payload, bytes, size);
    ip_addr_t ip = lwip_ip(to.ip);
    err_t result = udp_sendto(socket->pcb, packet, &ip, to.port);
    pbuf_free(packet);
    fiber_yield(); // the frame leaves now, so a sender cannot pile them up
    return result == ERR_OK ? 0 : -ENETUNREACH;
}

static bool bind_port(const struct lwip_host *host, struct udp_pcb *pcb, struct net_address address)
{
    ip_addr_t ip = lwip_ip(address.ip);
    if (address.port != 0) {
        return udp_bind(pcb, &ip, address.port) == ERR_OK;
    }
    uint32_t first = lwip_port_secret() % lwip_host_port_count(host);
    for (uint32_t i = 0; i < lwip_host_port_count(host); i++) {
        if (udp_bind(pcb, &ip, lwip_host_port(host, first + i)) == ERR_OK) {
            return true;
        }
    }
    return false;
}

int lwip_datagram_bind(const struct lwip_host *host, struct net_address address,
                       struct datagram_socket **bound)
{
    static const struct datagram_operations operations = {receive_datagram, send_datagram};
    if (!lwip_host_has_ip(host, address.ip)) {
        return -EADDRNOTAVAIL;
    }
    struct udp_pcb *pcb = udp_new();
    if (!bind_port(host, pcb, address)) {
        udp_remove(pcb);
        return -EADDRINUSE;
    }
    struct udp_socket *socket = MEMORY_NEW(struct udp_socket);
    socket->socket.operations = &operations;
    socket->pcb = pcb;
    socket->size_max = min_u64(host->link.mtu, TCP_MSS) - IP_HLEN - UDP_HLEN;
    udp_recv(pcb, on_received, socket);
    *bound = &socket->socket;
    return 0;
}
