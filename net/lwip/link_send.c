#include "net/lwip/link_send.h"

#include <linux/virtio_net.h>
#include <lwip/inet_chksum.h>
#include <lwip/prot/etharp.h>
#include <lwip/prot/ip.h>
#include <lwip/prot/ip4.h>
#include <lwip/prot/tcp.h>

#include "base/memory.h"
#include "base/wire.h"
#include "kernel_glue/reactor.h"

// Copying smaller parts also keeps a frame below the kernel's limit of 1024 parts.
#define REFERENCED_BYTES_MIN 256

// The copied bytes follow the parts.
struct frame {
    struct reactor_quiet send;
    struct list_link link;
    int socket;
    struct msghdr message;
    struct iovec parts[];
};

static bool is_referenced(const struct pbuf *part)
{
    return part->type_internal == (uint8_t)PBUF_ROM && part->len >= REFERENCED_BYTES_MIN;
}

static void add_part(struct frame *frame, void *bytes, size_t size)
{
    struct iovec *last = &frame->parts[frame->message.msg_iovlen - 1];
    if ((uint8_t *)last->iov_base + last->iov_len == bytes) {
        last->iov_len += size;
    } else {
        frame->parts[frame->message.msg_iovlen++] = (struct iovec){bytes, size};
    }
}

// The first part starts with room for the virtio-net header, and holds all of lwIP's headers.
static struct frame *gather(const struct pbuf *chain)
{
    size_t part_count = 1;
    size_t copied_bytes = sizeof(struct virtio_net_hdr);
    for (const struct pbuf *part = chain; part != NULL; part = part->next) {
        part_count += is_referenced(part) ? 2 : 0;
        copied_bytes += is_referenced(part) ? 0 : part->len;
    }
    struct frame *frame =
        memory_allocate(sizeof *frame + part_count * sizeof(struct iovec) + copied_bytes);
    struct wire_writer copies = wire_writer(&frame->parts[part_count], copied_bytes);
    wire_put_zeros(&copies, sizeof(struct virtio_net_hdr));
    frame->parts[0] = (struct iovec){copies.start, copies.size};
    frame->message = (struct msghdr){.msg_iov = frame->parts, .msg_iovlen = 1};
    for (const struct pbuf *part = chain; part != NULL; part = part->next) {
        if (is_referenced(part)) {
            add_part(frame, part->payload, part->len);
        } else {
            add_part(frame, copies.start + copies.size, part->len);
            wire_put_bytes(&copies, part->payload, part->len);
        }
    }
    return frame;
}

// Leaves the checksum and the cutting of a TCP segment to the NIC, or failing that to the kernel.
static void offload_tcp(struct frame *frame, const struct pbuf *chain)
{
    struct ip_hdr ip;
    pbuf_copy_partial(chain, &ip, sizeof ip, SIZEOF_ETH_HDR);
    if (IPH_PROTO(&ip) != IP_PROTO_TCP) {
        return;
    }
    struct tcp_hdr tcp;
    uint16_t tcp_start = SIZEOF_ETH_HDR + IPH_HL_BYTES(&ip);
    pbuf_copy_partial(chain, &tcp, sizeof tcp, tcp_start);
    struct virtio_net_hdr header = {
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .hdr_len = tcp_start + TCPH_HDRLEN_BYTES(&tcp),
        .csum_start = tcp_start,
        .csum_offset = offsetof(struct tcp_hdr, chksum),
    };
    if (tcp.chksum != 0 && chain->tot_len - header.hdr_len > tcp.chksum) {
        header.gso_type = VIRTIO_NET_HDR_GSO_TCPV4;
        header.gso_size = tcp.chksum;
    }

    // The checksum field starts as the sum of the pseudo-header.
    uint64_t sum = (uint64_t)ip.src.addr + ip.dest.addr + lwip_htons(IP_PROTO_TCP) +
                   lwip_htons(chain->tot_len - tcp_start);
    uint16_t folded = (uint16_t)~inet_chksum(&sum, sizeof sum);
    uint8_t *start = frame->parts[0].iov_base;
    memcpy(start, &header, sizeof header);
    memcpy(start + sizeof header + tcp_start + header.csum_offset, &folded, sizeof folded);
}

// Whether an ARP packet answers or announces, as opposed to asking.
static bool is_arp_statement(const struct pbuf *chain)
{
    struct etharp_hdr arp;
    pbuf_copy_partial(chain, &arp, sizeof arp, SIZEOF_ETH_HDR);
    return arp.opcode == lwip_htons(ARP_REPLY) ||
           memcmp(&arp.sipaddr, &arp.dipaddr, sizeof arp.sipaddr) == 0;
}

void lwip_sender_queue(struct lwip_sender *sender, const struct pbuf *chain)
{
    struct eth_hdr ethernet;
    pbuf_copy_partial(chain, &ethernet, sizeof ethernet, 0);
    bool is_arp = ethernet.type == lwip_htons(ETHTYPE_ARP);
    if (is_arp && !sender->speaks_for_host && is_arp_statement(chain)) {
        return;
    }
    struct frame *frame = gather(chain);
    frame->socket = is_arp ? sender->sockets.arp : sender->sockets.ip;
    if (!is_arp) {
        offload_tcp(frame, chain);
    }
    list_append(&sender->waiting, &frame->link);
}

static void sent(struct reactor_quiet *send, const struct io_uring_cqe *cqe)
{
    free(CONTAINER_OF(send, struct frame, send));
}

void lwip_sender_flush(struct lwip_sender *sender)
{
    for (struct list_link *link; (link = list_take_first(&sender->waiting)) != NULL;) {
        struct frame *frame = CONTAINER_OF(link, struct frame, link);
        frame->send.complete = sent;
        struct io_uring_sqe *sqe = reactor_queue_quiet(&frame->send);
        if (frame->message.msg_iovlen == 1) {
            io_uring_prep_send(sqe, frame->socket, frame->parts[0].iov_base,
                               frame->parts[0].iov_len, MSG_DONTWAIT);
        } else {
            io_uring_prep_sendmsg(sqe, frame->socket, &frame->message, MSG_DONTWAIT);
        }
    }
    payload_release(&sender->held_for_submitted);
    sender->held_for_submitted = sender->held_for_waiting;
    sender->held_for_waiting = (struct payload){0};
}

void lwip_sender_release(struct lwip_sender *sender, struct slice slice)
{
    if (list_is_empty(&sender->waiting)) {
        slice_release(&slice);
    } else {
        payload_append(&sender->held_for_waiting, slice);
    }
}
