// A large frame stays in the buffer that the kernel filled, on loan to lwIP until it has been read.
// A small one is copied, as are all once too many are on loan, so a stalled reader pins little.
#include "net/lwip/link_receive.h"

#include <linux/virtio_net.h>
#include <string.h>

#include "base/memory.h"
#include "kernel_glue/reactor.h"

#define BUFFER_GROUP 0x4c57 // any number that no other driver on the ring uses
#define RING_BUFFERS 64
#define FRAME_BYTES_MIN 42 // a whole ARP packet, whose length lwIP does not check
#define LOANS_MAX 256
#define COPIED_BYTES_MAX (2 * KIB)

struct frame_buffer {
    struct pbuf_custom pbuf;
    struct lwip_receiver *receiver;
    struct list_link link;
    // The kernel fills these two.
    struct virtio_net_hdr header;
    uint8_t frame[UINT16_MAX + 1];
};

struct reception {
    struct reactor_request request;
    struct lwip_receiver *receiver;
    int socket;
};

struct lwip_receiver {
    struct netif *netif;
    struct io_uring_buf_ring *ring;
    struct frame_buffer *offered[RING_BUFFERS];
    struct list idle;
    size_t loan_count;
    struct reception ip;
    struct reception arp;
};

static void offer(struct lwip_receiver *receiver, uint16_t slot)
{
    if (receiver->offered[slot] == NULL && !list_is_empty(&receiver->idle)) {
        receiver->offered[slot] =
            CONTAINER_OF(list_take_last(&receiver->idle), struct frame_buffer, link);
    } else if (receiver->offered[slot] == NULL) {
        receiver->offered[slot] = memory_allocate(sizeof(struct frame_buffer));
    }
    struct frame_buffer *buffer = receiver->offered[slot];
    io_uring_buf_ring_add(receiver->ring, &buffer->header,
                          sizeof buffer->header + sizeof buffer->frame, slot,
                          io_uring_buf_ring_mask(RING_BUFFERS), 0);
    io_uring_buf_ring_advance(receiver->ring, 1);
}

static void end_loan(struct pbuf *pbuf)
{
    struct frame_buffer *buffer = CONTAINER_OF(pbuf, struct frame_buffer, pbuf.pbuf);
    buffer->receiver->loan_count--;
    list_append(&buffer->receiver->idle, &buffer->link);
}

static struct pbuf *take_frame(struct lwip_receiver *receiver, uint16_t slot, uint16_t size)
{
    struct frame_buffer *buffer = receiver->offered[slot];
    if (size <= COPIED_BYTES_MAX || receiver->loan_count == LOANS_MAX) {
        struct pbuf *copy = pbuf_alloc(PBUF_RAW, size, PBUF_RAM);
        if (copy != NULL) {
            memcpy(copy->payload, buffer->frame, size);
        }
        return copy;
    }
    receiver->offered[slot] = NULL;
    receiver->loan_count++;
    buffer->receiver = receiver;
    buffer->pbuf.custom_free_function = end_loan;
    return pbuf_alloced_custom(PBUF_RAW, size, PBUF_REF, &buffer->pbuf, buffer->frame, size);
}

static void deliver(struct lwip_receiver *receiver, uint16_t slot, uint16_t size)
{
    // NEEDS_CSUM marks a frame that never left this machine, or that the kernel checked and merged.
    bool is_checked = receiver->offered[slot]->header.flags &
                      (VIRTIO_NET_HDR_F_NEEDS_CSUM | VIRTIO_NET_HDR_F_DATA_VALID);
    uint16_t skipped = is_checked ? NETIF_CHECKSUM_CHECK_TCP | NETIF_CHECKSUM_CHECK_UDP : 0;
    NETIF_SET_CHECKSUM_CTRL(receiver->netif, NETIF_CHECKSUM_ENABLE_ALL & ~skipped);
    struct pbuf *frame = take_frame(receiver, slot, size);
    if (frame != NULL) {
        receiver->netif->input(frame, receiver->netif);
    }
}

static void start_reception(struct reception *reception)
{
    struct io_uring_sqe *sqe = reactor_queue(&reception->request);
    io_uring_prep_recv_multishot(sqe, reception->socket, NULL, 0, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = BUFFER_GROUP;
}

static void received(struct reactor_request *request, const struct io_uring_cqe *cqe)
{
    struct reception *reception = CONTAINER_OF(request, struct reception, request);
    if (cqe->flags & IORING_CQE_F_BUFFER) {
        uint16_t slot = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
        int size = cqe->res - (int)sizeof(struct virtio_net_hdr);
        // A frame that filled the buffer may have been cut.
        if (size >= FRAME_BYTES_MIN && size <= UINT16_MAX) {
            deliver(reception->receiver, slot, (uint16_t)size);
        }
        offer(reception->receiver, slot);
    }
    // It ends when the buffers run out, and when the link goes down.
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        start_reception(reception);
    }
}

struct lwip_receiver *lwip_receiver_create(struct netif *netif, struct lwip_core_sockets sockets)
{
    struct lwip_receiver *receiver = MEMORY_NEW(struct lwip_receiver);
    int status;
    receiver->netif = netif;
    receiver->ring =
        io_uring_setup_buf_ring(reactor_ring(), RING_BUFFERS, BUFFER_GROUP, 0, &status);
    ASSERT(receiver->ring != NULL);
    for (uint16_t slot = 0; slot < RING_BUFFERS; slot++) {
        offer(receiver, slot);
    }
    receiver->ip = (struct reception){{received}, receiver, sockets.ip};
    receiver->arp = (struct reception){{received}, receiver, sockets.arp};
    start_reception(&receiver->ip);
    start_reception(&receiver->arp);
    return receiver;
}
