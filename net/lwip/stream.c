// Reads, writes and incoming segments only note what they did, and touch the stream. At the end of
// the turn each touched stream is served once, so one segment carries all of its replies and its
// ACK. lwIP gets only the bytes that it can send at once, which keeps its linear queues short.
#include <lwip/priv/tcp_priv.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/lwip/stream_private.h"
#include "net/tcp_policy.h"

#define STREAM_SLOT 0 // among a pcb's extension arguments
#define TIMER_GRAIN (2 * MILLISECOND)
#define SILENCE_MAX                                                                                \
    ((NET_KEEPALIVE_IDLE_SECONDS + NET_KEEPALIVE_PROBES * NET_KEEPALIVE_INTERVAL_SECONDS) * SECOND)

// What a core buffers for any stream, and then for those whose reader keeps up. Past both, a stream
// gets one segment at a time.
#define BUFFERED_BYTES_FOR_ALL (64 * MIB)
#define BUFFERED_BYTES_FOR_READERS (96 * MIB)

static struct lwip_stream *stream_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct lwip_stream, stream);
}

static bool is_closed(const struct lwip_stream *stream)
{
    return stream->linger_deadline != NEVER;
}

static void touch(struct lwip_stream *stream)
{
    if (!stream->is_touched) {
        stream->is_touched = true;
        list_append(&stream->streams->touched, &stream->touched_link);
    }
}

static void release_in_flight(struct lwip_stream *stream, size_t size)
{
    while (size > 0) {
        struct slice slice = send_queue_take(&stream->in_flight, size);
        size -= slice.size;
        lwip_link_release(stream->streams->link, slice);
    }
}

// ---- What lwIP calls

struct lwip_stream *lwip_stream_of_pcb(const struct tcp_pcb *pcb)
{
    return tcp_ext_arg_get(pcb, STREAM_SLOT);
}

static bool has_room(const struct lwip_stream *stream, const struct tcp_hdr *header)
{
    size_t buffered = lwip_port_allocated_bytes();
    if (buffered <
        (stream->reader_keeps_up ? BUFFERED_BYTES_FOR_READERS : BUFFERED_BYTES_FOR_ALL)) {
        return true;
    }
    return stream->inbox.first == NULL && TCP_SEQ_LEQ(header->seqno, stream->pcb->rcv_nxt);
}

bool lwip_stream_admit(struct lwip_stream *stream, const struct tcp_hdr *header,
                       const struct pbuf *data)
{
    stream->is_heard = true;
    touch(stream);
    if (data->tot_len == 0 || has_room(stream, header)) {
        return true;
    }
    stream->owes_ack = true; // so that the peer knows that we live
    return false;
}

void lwip_hook_label_segment(const struct tcp_pcb *pcb, struct tcp_hdr *header)
{
    const struct lwip_stream *stream = pcb != NULL ? lwip_stream_of_pcb(pcb) : NULL;
    header->chksum = stream != NULL ? stream->wire_mss : 0;
}

static err_t on_received(void *argument, struct tcp_pcb *pcb, struct pbuf *chain, err_t error)
{
    struct lwip_stream *stream = argument;
    if (chain == NULL) {
        stream->has_ended = true;
    } else {
        stream->unacknowledged_bytes += chain->tot_len;
        stream->owes_ack |=
            tcp_is_flag_set(pcb, TF_ACK_NOW) || stream->unacknowledged_bytes > stream->wire_mss;
        tcp_clear_flags(pcb, TF_ACK_NOW);
        tcp_set_flags(pcb, TF_ACK_DELAY);
        lwip_inbox_add(&stream->inbox, chain);
    }
    waitlist_wake_all(&stream->readers);
    return ERR_OK;
}

static err_t on_acknowledged(void *argument, struct tcp_pcb *pcb, uint16_t size)
{
    release_in_flight(argument, size);
    return ERR_OK;
}

static void on_freed(uint8_t slot, void *argument)
{
    struct lwip_stream *stream = argument;
    if (stream != NULL) {
        stream->pcb = NULL;
        release_in_flight(stream, stream->in_flight.size_bytes);
        send_queue_release(&stream->unsent);
        waitlist_wake_all(&stream->readers);
        waitlist_wake_all(&stream->writers);
        touch(stream);
    }
}

// ---- What fibers call

static int64_t read_stream(struct stream *base, void *into, size_t capacity, uint64_t deadline)
{
    struct lwip_stream *stream = stream_of(base);
    for (bool is_late = false; stream->inbox.first == NULL;) {
        if (stream->has_ended) {
            return 0;
        }
        if (stream->pcb == NULL || is_late) {
            return stream->pcb == NULL ? -ECONNRESET : -ETIMEDOUT;
        }
        is_late = !waitlist_wait_until(&stream->readers, deadline);
    }
    size_t size = lwip_inbox_read(&stream->inbox, into, capacity);
    stream->read_bytes += size;
    touch(stream);
    return (int64_t)size;
}

static bool writer_must_wait(const struct lwip_stream *stream)
{
    return stream->stream.holds_nothing ? stream->unsent.count > 0
                                        : send_queue_is_full(&stream->unsent);
}

static int write_stream(struct stream *base, const struct payload *payload)
{
    struct lwip_stream *stream = stream_of(base);
    if (stream->pcb != NULL) {
        send_queue_append(&stream->unsent, payload);
        touch(stream);
    }
    while (writer_must_wait(stream)) {
        waitlist_wait(&stream->writers);
    }
    return stream->pcb != NULL ? 0 : -ECONNRESET;
}

static void shut_down_stream(struct stream *base)
{
    struct lwip_stream *stream = stream_of(base);
    stream->has_ended = false;
    lwip_inbox_read(&stream->inbox, NULL, SIZE_MAX);
    if (stream->pcb != NULL) {
        tcp_abort(stream->pcb);
    }
}

static void close_stream(struct stream *base)
{
    struct lwip_stream *stream = stream_of(base);
    stream->linger_deadline = clock_now() + NET_LINGER_TIME;
    touch(stream);
}

struct lwip_stream *lwip_stream_create(struct lwip_streams *streams, struct tcp_pcb *pcb)
{
    static const struct stream_operations operations = {
        .read = read_stream,
        .write = write_stream,
        .shutdown = shut_down_stream,
        .close = close_stream,
    };
    static const struct tcp_ext_arg_callbacks callbacks = {.destroy = on_freed};

    struct lwip_stream *stream = MEMORY_NEW(struct lwip_stream);
    stream->stream.operations = &operations;
    stream->stream.local = lwip_address(&pcb->local_ip, pcb->local_port);
    stream->stream.remote = lwip_address(&pcb->remote_ip, pcb->remote_port);
    stream->streams = streams;
    stream->pcb = pcb;
    stream->linger_deadline = NEVER;
    stream->ack_deadline = NEVER;
    lwip_recovery_start(&stream->recovery, pcb);
    list_append(&streams->all, &stream->link);
    touch(stream);

    tcp_ext_arg_set_callbacks(pcb, STREAM_SLOT, &callbacks);
    tcp_ext_arg_set(pcb, STREAM_SLOT, stream);
    tcp_arg(pcb, stream);
    tcp_recv(pcb, on_received);
    tcp_sent(pcb, on_acknowledged);
    tcp_nagle_disable(pcb);
    ip_set_option(pcb, SOF_KEEPALIVE);
    pcb->keep_idle = NET_KEEPALIVE_IDLE_SECONDS * 1000;
    pcb->keep_intvl = NET_KEEPALIVE_INTERVAL_SECONDS * 1000;
    pcb->keep_cnt = NET_KEEPALIVE_PROBES;
    return stream;
}

void lwip_stream_establish(struct lwip_stream *stream)
{
    // lwIP builds segments of up to 64 KiB, which the link cuts. A peer that asks for tiny
    // pieces does not get thousands at once.
    const uint32_t pieces_max = 64;
    struct tcp_pcb *pcb = stream->pcb;
    stream->wire_mss = pcb->mss;
    pcb->mss *= LWIP_MIN(TCP_MSS / pcb->mss, pieces_max);
    pcb->cwnd = 2U * pcb->mss;
    waitlist_wake_all(&stream->writers);
}

// ---- The end of the turn

// Gives lwIP as much as both windows allow.
static void feed(struct lwip_stream *stream)
{
    struct tcp_pcb *pcb = stream->pcb;
    uint32_t window = LWIP_MIN(pcb->snd_wnd, pcb->cwnd);
    uint32_t outstanding = pcb->snd_lbb - pcb->lastack;
    size_t room = min_u64(window > outstanding ? window - outstanding : 0, pcb->snd_buf);
    if (room < stream->unsent.size_bytes && outstanding > 0) {
        room -= room % pcb->mss; // an ACK is due, so wait for it rather than send a sliver
    }
    while (room > 0 && stream->unsent.count > 0) {
        const struct slice *next = send_queue_at(&stream->unsent, 0);
        uint16_t size = (uint16_t)min_u64(min_u64(next->size, room), pcb->mss);
        if (tcp_write(pcb, next->data, size, 0) != ERR_OK) {
            break;
        }
        send_queue_push(&stream->in_flight, send_queue_take(&stream->unsent, size));
        room -= size;
    }
}

static void open_window(struct lwip_stream *stream)
{
    struct tcp_pcb *pcb = stream->pcb;
    if (stream->read_bytes == 0) {
        return;
    }
    // tcp_recved() would take 64 KiB at a time, and send ACKs of its own.
    pcb->rcv_wnd = (tcpwnd_size_t)min_u64(pcb->rcv_wnd + stream->read_bytes, TCP_WND_MAX(pcb));
    stream->read_bytes = 0;
    tcp_update_rcv_ann_wnd(pcb);
    int32_t known_to_peer = (int32_t)(pcb->rcv_ann_right_edge - pcb->rcv_nxt);
    stream->owes_ack |= known_to_peer < (int32_t)(pcb->rcv_ann_wnd / 2);
}

static void send_segments(struct lwip_stream *stream, uint64_t now)
{
    struct tcp_pcb *pcb = stream->pcb;
    lwip_recovery_observe(&stream->recovery, pcb, now);
    open_window(stream);
    feed(stream);
    if (stream->owes_ack || now >= stream->ack_deadline) {
        stream->owes_ack = false;
        tcp_ack_now(pcb);
    }
    if (is_closed(stream) && stream->unsent.count == 0 && !tcp_is_flag_set(pcb, TF_FIN)) {
        tcp_shutdown(pcb, false, true);
    }
    tcp_output(pcb);

    if (!tcp_is_flag_set(pcb, TF_ACK_DELAY)) {
        stream->unacknowledged_bytes = 0;
        stream->ack_deadline = NEVER;
    } else if (stream->ack_deadline == NEVER) {
        stream->ack_deadline = now + LWIP_ACK_DELAY;
    }
    lwip_recovery_arm(&stream->recovery, pcb, stream->wire_mss, stream->unsent.count > 0, now);
}

// Lets go of a closed stream. lwIP sees out what remains of the connection.
static void destroy(struct lwip_stream *stream)
{
    if (stream->pcb != NULL) {
        tcp_ext_arg_set(stream->pcb, STREAM_SLOT, NULL);
        tcp_recv(stream->pcb, NULL);
        tcp_sent(stream->pcb, NULL);
        tcp_close(stream->pcb);
    }
    list_remove(&stream->streams->all, &stream->link);
    send_queue_release(&stream->unsent);
    send_queue_release(&stream->in_flight);
    free(stream);
}

static uint64_t next_expiry(const struct lwip_stream *stream)
{
    uint64_t earliest = min_u64(stream->ack_deadline, stream->linger_deadline);
    return stream->pcb != NULL ? min_u64(earliest, stream->recovery.deadline) : NEVER;
}

// Returns whether it woke a fiber.
static bool serve(struct lwip_stream *stream, uint64_t now)
{
    if (is_closed(stream)) {
        stream->read_bytes += lwip_inbox_read(&stream->inbox, NULL, SIZE_MAX);
    }
    stream->reader_keeps_up = stream->inbox.first == NULL;
    if (stream->is_heard || stream->silent_since == 0) {
        stream->is_heard = false;
        stream->silent_since = now;
    }
    if (stream->pcb != NULL) {
        send_segments(stream, now);
    }
    if (stream->recovery.deadline == NEVER) {
        stream->silent_since = 0; // it owes us nothing, and keepalive watches over it
    }
    if (is_closed(stream) && (stream->pcb == NULL || stream->recovery.deadline == NEVER)) {
        destroy(stream);
        return false;
    }
    stream->is_touched = false;
    stream->streams->next_expiry = min_u64(stream->streams->next_expiry, next_expiry(stream));
    if (stream->wire_mss == 0 || list_is_empty(&stream->writers.waiters) ||
        writer_must_wait(stream)) {
        return false;
    }
    waitlist_wake_all(&stream->writers);
    return true;
}

// Returns whether it may have woken a fiber.
static bool expire(struct lwip_stream *stream, uint64_t now)
{
    bool is_silent =
        !stream->is_heard && stream->silent_since != 0 && now - stream->silent_since > SILENCE_MAX;
    if (is_silent || now >= stream->linger_deadline) {
        tcp_abort(stream->pcb);
        return true;
    }
    lwip_recovery_observe(&stream->recovery, stream->pcb, now); // an ACK may have just come
    if (now >= stream->recovery.deadline) {
        lwip_recovery_expire(&stream->recovery, stream->pcb, stream->wire_mss);
    }
    touch(stream);
    return false;
}

uint64_t lwip_streams_run(struct lwip_streams *streams, uint64_t now)
{
    bool woke = false;
    if (now >= streams->next_expiry) {
        uint64_t earliest = NEVER;
        LIST_FOR_EACH (link, &streams->all) {
            struct lwip_stream *stream = CONTAINER_OF(link, struct lwip_stream, link);
            if (now >= next_expiry(stream)) {
                woke |= expire(stream, now);
            } else {
                earliest = min_u64(earliest, next_expiry(stream));
            }
        }
        streams->next_expiry = max_u64(earliest, now + TIMER_GRAIN);
    }
    for (struct list_link *link; (link = list_take_first(&streams->touched)) != NULL;) {
        woke |= serve(CONTAINER_OF(link, struct lwip_stream, touched_link), now);
    }
    return woke ? 0 : streams->next_expiry;
}
