// What stream.c, which runs a connection, shares with open.c, which makes one.
#pragma once

#include "base/sync.h"
#include "net/lwip/inbox.h"
#include "net/lwip/recovery.h"
#include "net/lwip/stream.h"
#include "net/send_queue.h"

struct lwip_stream {
    struct stream stream;
    struct lwip_streams *streams;
    struct list_link link;
    struct list_link touched_link;
    bool is_touched;

    struct tcp_pcb *pcb; // NULL once the connection is gone
    uint16_t wire_mss;   // 0 until it is established; `pcb->mss` is a multiple of it
    bool is_heard;       // in this turn
    uint64_t silent_since;
    uint64_t linger_deadline; // NEVER until it is closed

    struct lwip_inbox inbox;
    bool has_ended;
    bool reader_keeps_up; // the last turn left the inbox empty
    size_t read_bytes;    // for which the window has not been opened yet
    size_t unacknowledged_bytes;
    bool owes_ack; // by the end of the turn
    uint64_t ack_deadline;
    struct waitlist readers;

    struct send_queue unsent;
    struct send_queue in_flight; // lwIP refers to these bytes
    struct lwip_recovery recovery;
    struct waitlist writers;

    // For an accepted connection.
    stream_handler handler;
    void *context;
};

// Takes over a connection that is being opened.
struct lwip_stream *lwip_stream_create(struct lwip_streams *streams, struct tcp_pcb *pcb);

// Call it when the handshake is complete. It wakes the writers.
void lwip_stream_establish(struct lwip_stream *stream);

// Returns NULL for a listener, and for a connection that is half open or has been let go.
struct lwip_stream *lwip_stream_of_pcb(const struct tcp_pcb *pcb);

// Notes an incoming segment. Returns false if there is no memory to keep it.
bool lwip_stream_admit(struct lwip_stream *stream, const struct tcp_hdr *header,
                       const struct pbuf *data);
