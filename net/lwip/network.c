#include "net/lwip/network.h"

#include <lwip/etharp.h>
#include <lwip/init.h>
#include <lwip/priv/tcp_priv.h>

#include "base/clock.h"
#include "base/memory.h"
#include "kernel_glue/reactor.h"
#include "net/lwip/datagram.h"
#include "net/lwip/stream.h"

// The address is announced at doubling intervals, since a real link takes seconds to get a carrier.
#define LAST_ANNOUNCEMENT_SECONDS 64

struct lwip_network {
    struct network network;
    struct reactor_hook hook;
    struct lwip_streams streams;
};

static struct lwip_streams *streams_of(struct network *network)
{
    return &CONTAINER_OF(network, struct lwip_network, network)->streams;
}

static int listen_on(struct network *network, struct net_address address, stream_handler handler,
                     void *context)
{
    return lwip_streams_listen(streams_of(network), address, handler, context);
}

static int connect_to(struct network *network, struct net_address address, uint64_t deadline,
                      struct stream **stream)
{
    return lwip_streams_connect(streams_of(network), address, deadline, stream);
}

static int bind_to(struct network *network, struct net_address address,
                   struct datagram_socket **socket)
{
    return lwip_datagram_bind(streams_of(network)->host, address, socket);
}

static uint64_t end_turn(struct reactor_hook *hook)
{
    struct lwip_streams *streams = &CONTAINER_OF(hook, struct lwip_network, hook)->streams;
    uint64_t deadline = lwip_streams_run(streams, clock_now());
    lwip_link_flush(streams->link);
    return deadline;
}

// Keepalive, handshakes and goodbyes that no stream owns, and the ageing of ARP entries.
static void run_slow_timers(void *argument)
{
    struct lwip_link *link = argument;
    for (uint64_t seconds = 1;; seconds++) {
        for (int elapsed_ms = 0; elapsed_ms < ARP_TMR_INTERVAL; elapsed_ms += TCP_SLOW_INTERVAL) {
            fiber_sleep(TCP_SLOW_INTERVAL * MILLISECOND);
            tcp_slowtmr();
        }
        etharp_tmr();
        if (seconds <= LAST_ANNOUNCEMENT_SECONDS && (seconds & (seconds - 1)) == 0) {
            etharp_gratuitous(lwip_link_netif(link));
        }
    }
}

struct network *lwip_network_create(struct lwip_host *host)
{
    static const struct network_operations operations = {listen_on, connect_to, bind_to};
    ASSERT(netif_list == NULL);
    lwip_init();
    struct lwip_network *network = MEMORY_NEW(struct lwip_network);
    network->network.operations = &operations;
    network->hook.run = end_turn;
    network->streams.host = host;
    network->streams.link = lwip_link_create(host);
    reactor_add_hook(&network->hook);
    fiber_spawn(run_slow_timers, network->streams.link);
    return &network->network;
}
