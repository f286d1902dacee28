// Accepting and making TCP connections, and the limits on their number.
#include <lwip/priv/tcp_priv.h>

#include "base/memory.h"
#include "net/lwip/stream_private.h"

// On each core. Past the first, new connections are reset. Past the others, the oldest is dropped.
#define STREAMS_MAX 4096
#define HALF_OPEN_MAX 1024
#define TIME_WAIT_MAX 1024

struct listener {
    struct lwip_streams *streams;
    stream_handler handler;
    void *context;
};

// lwIP's lists start with the newest.
static void drop_oldest_beyond(struct tcp_pcb *list, enum tcp_state state, size_t limit)
{
    struct tcp_pcb *oldest = NULL;
    size_t count = 0;
    for (struct tcp_pcb *pcb = list; pcb != NULL; pcb = pcb->next) {
        if (pcb->state == state && lwip_stream_of_pcb(pcb) == NULL) {
            oldest = pcb;
            count++;
        }
    }
    if (count >= limit) {
        tcp_abandon(oldest, false);
    }
}

static void make_room_for_connection(void)
{
    drop_oldest_beyond(tcp_active_pcbs, SYN_RCVD, HALF_OPEN_MAX);
    drop_oldest_beyond(tcp_active_pcbs, FIN_WAIT_2, TIME_WAIT_MAX);
    drop_oldest_beyond(tcp_tw_pcbs, TIME_WAIT, TIME_WAIT_MAX);
}

bool lwip_hook_admit_segment(struct tcp_pcb *pcb, const struct tcp_hdr *header,
                             const struct pbuf *data)
{
    if (pcb->state == LISTEN) {
        make_room_for_connection();
        return true;
    }
    struct lwip_stream *stream = lwip_stream_of_pcb(pcb);
    return stream == NULL || lwip_stream_admit(stream, header, data);
}

static void run_handler(void *argument)
{
    struct lwip_stream *stream = argument;
    stream->handler(stream->context, &stream->stream);
}

static err_t on_accepted(void *argument, struct tcp_pcb *pcb, err_t error)
{
    const struct listener *listener = argument;
    if (pcb == NULL || listener->streams->all.count >= STREAMS_MAX) {
        return ERR_MEM;
    }
    struct lwip_stream *stream = lwip_stream_create(listener->streams, pcb);
    stream->handler = listener->handler;
    stream->context = listener->context;
    lwip_stream_establish(stream);
    fiber_spawn(run_handler, stream);
    return ERR_OK;
}

int lwip_streams_listen(struct lwip_streams *streams, struct net_address address,
                        stream_handler handler, void *context)
{
    if (!lwip_host_has_ip(streams->host, address.ip)) {
        return -EADDRNOTAVAIL;
    }
    struct tcp_pcb *pcb = tcp_new();
    ip_addr_t ip = lwip_ip(address.ip);
    if (tcp_bind(pcb, &ip, address.port) != ERR_OK) {
        tcp_close(pcb);
        return -EADDRINUSE;
    }
    pcb = tcp_listen(pcb);
    struct listener listener = {streams, handler, context};
    tcp_arg(pcb, memory_duplicate(&listener, sizeof listener));
    tcp_accept(pcb, on_accepted);
    return 0;
}

static err_t on_connected(void *argument, struct tcp_pcb *pcb, err_t error)
{
    lwip_stream_establish(argument);
    return ERR_OK;
}

// Sends the SYN from a port whose packets come to this core. Ports are shared among peers.
static int start_connection(const struct lwip_host *host, struct net_address address,
                            struct tcp_pcb **started)
{
    ip_addr_t local = lwip_ip(host->options.ip);
    ip_addr_t remote = lwip_ip(address.ip);
    uint32_t first = lwip_port_secret() % lwip_host_port_count(host);
    for (uint32_t i = 0; i < lwip_host_port_count(host); i++) {
        struct tcp_pcb *pcb = tcp_new();
        ip_set_option(pcb, SOF_REUSEADDR);
        err_t result = tcp_bind(pcb, &local, lwip_host_port(host, first + i));
        if (result == ERR_OK) {
            result = tcp_connect(pcb, &remote, address.port, on_connected);
        }
        if (result == ERR_OK) {
            *started = pcb;
            return 0;
        }
        tcp_close(pcb);
        if (result != ERR_USE) {
            return -ENETUNREACH;
        }
    }
    return -EADDRNOTAVAIL;
}

int lwip_streams_connect(struct lwip_streams *streams, struct net_address address,
                         uint64_t deadline, struct stream **connected)
{
    if (lwip_host_has_ip(streams->host, address.ip)) {
        return -ENETUNREACH;
    }
    make_room_for_connection();
    struct tcp_pcb *pcb = NULL;
    int status = start_connection(streams->host, address, &pcb);
    if (status < 0) {
        return status;
    }
    struct lwip_stream *stream = lwip_stream_create(streams, pcb);
    bool is_late = false;
    while (stream->wire_mss == 0 && stream->pcb != NULL && !is_late) {
        is_late = !waitlist_wait_until(&stream->writers, deadline);
    }
    if (stream->wire_mss == 0) {
        stream_shutdown(&stream->stream);
        stream_close(&stream->stream);
        return is_late ? -ETIMEDOUT : -ECONNREFUSED;
    }
    *connected = &stream->stream;
    return 0;
}
