// A write only queues references. At the end of the turn each stream's queue goes out in one quiet
// send, so a request and its reply cost one system call between them.
#include "net/sockets_stream.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/sync.h"
#include "kernel_glue/reactor.h"
#include "net/send_queue.h"
#include "net/tcp_policy.h"

#define SEND_SLICES_MAX 1024        // the kernel's UIO_MAXIOV
#define DISCARD_BYTES_MAX (4 * MIB) // at a time
#define LINGER_PAUSE_MAX (100 * MILLISECOND)
#define LINGERING_MAX 256 // beyond these, the kernel alone delivers what it has taken

struct socket_stream {
    struct stream stream;
    struct socket_streams *streams;
    struct list_link link;
    int socket;
    bool is_shut_down;
    bool may_have_input;

    struct send_queue queue;
    int send_failure;
    bool is_sending; // or about to: it is on the unflushed list, or a request is under way
    bool kernel_is_full;
    struct list_link unflushed_link;
    struct waitlist progress;
    struct msghdr message;
    size_t message_capacity;
    size_t message_bytes;
    struct reactor_quiet quiet_send;
    struct reactor_request send;
};

static struct socket_stream *stream_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct socket_stream, stream);
}

static int64_t read_stream(struct stream *base, void *into, size_t capacity, uint64_t deadline)
{
    struct socket_stream *stream = stream_of(base);
    if (stream->is_shut_down) {
        return -ECONNRESET;
    }
    struct reactor_call call;
    struct io_uring_sqe *sqe = reactor_call_begin(&call);
    io_uring_prep_recv(sqe, stream->socket, into, min_u64(capacity, GIB), 0);
    // Skip an attempt that would find nothing, unless it is the only one that there is time for.
    if (!stream->may_have_input && (deadline == NEVER || deadline > clock_now())) {
        sqe->ioprio = IORING_RECVSEND_POLL_FIRST;
    }
    int result = reactor_call_wait(&call, deadline);
    stream->may_have_input = call.flags & IORING_CQE_F_SOCK_NONEMPTY;
    // The kernel's own ETIMEDOUT means a dead peer, and ours a stream that is still usable.
    if (stream->is_shut_down || call.result == -ETIMEDOUT) {
        return -ECONNRESET;
    }
    return result == 0 ? stream->send_failure : result;
}

static void schedule_send(struct socket_stream *stream)
{
    stream->is_sending = true;
    list_append(&stream->streams->unflushed, &stream->unflushed_link);
}

static void finish_send(struct socket_stream *stream, int64_t result)
{
    stream->is_sending = false;
    stream->kernel_is_full = result < (int64_t)stream->message_bytes;
    if (result >= 0) {
        send_queue_drop(&stream->queue, (size_t)result);
    } else if (result != -EAGAIN && result != -EINTR) {
        stream->send_failure = -ECONNRESET;
        send_queue_release(&stream->queue);
    }
    if (stream->queue.count > 0) {
        schedule_send(stream);
    }
    waitlist_wake_all(&stream->progress);
}

static void quiet_send_completed(struct reactor_quiet *quiet, const struct io_uring_cqe *cqe)
{
    struct socket_stream *stream = CONTAINER_OF(quiet, struct socket_stream, quiet_send);
    finish_send(stream, cqe == NULL ? (int64_t)stream->message_bytes : cqe->res);
}

static void send_completed(struct reactor_request *request, const struct io_uring_cqe *cqe)
{
    finish_send(CONTAINER_OF(request, struct socket_stream, send), cqe->res);
}

static void start_send(struct socket_stream *stream)
{
    struct msghdr *message = &stream->message;
    size_t count = min_u64(stream->queue.count, SEND_SLICES_MAX);
    if (count > stream->message_capacity) {
        stream->message_capacity = 2 * count;
        message->msg_iov = memory_resize(message->msg_iov, 2 * count, sizeof(struct iovec));
    }
    message->msg_iovlen = count;
    stream->message_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct slice *slice = send_queue_at(&stream->queue, i);
        message->msg_iov[i] = (struct iovec){slice->data, slice->size};
        stream->message_bytes += slice->size;
    }

    // Success may go unnoticed for long only if nothing is left to do after it.
    bool is_quiet = !stream->kernel_is_full && count == stream->queue.count &&
                    list_is_empty(&stream->progress.waiters);
    struct io_uring_sqe *sqe =
        is_quiet ? reactor_queue_quiet(&stream->quiet_send) : reactor_queue(&stream->send);
    // MSG_WAITALL makes a short send count as a failure, which then reports its length.
    int flags = MSG_NOSIGNAL | (is_quiet ? MSG_DONTWAIT | MSG_WAITALL : 0);
    if (count == 1) {
        io_uring_prep_send(sqe, stream->socket, message->msg_iov->iov_base, stream->message_bytes,
                           flags);
    } else {
        io_uring_prep_sendmsg(sqe, stream->socket, message, flags);
    }
}

void socket_streams_flush(struct socket_streams *streams)
{
    for (struct list_link *link; (link = list_take_first(&streams->unflushed)) != NULL;) {
        start_send(CONTAINER_OF(link, struct socket_stream, unflushed_link));
    }
}

// Behind a full kernel nothing is gained by queueing more, and the writer counts what waits with
// it.
static bool writer_must_wait(const struct socket_stream *stream)
{
    bool takes_no_more = stream->kernel_is_full || stream->stream.holds_nothing;
    return takes_no_more ? stream->queue.count > 0 : send_queue_is_full(&stream->queue);
}

static int write_stream(struct stream *base, const struct payload *payload)
{
    struct socket_stream *stream = stream_of(base);
    if (stream->send_failure != 0) {
        return stream->send_failure;
    }
    send_queue_append(&stream->queue, payload);
    if (!stream->is_sending && stream->queue.count > 0) {
        schedule_send(stream);
    }
    while (stream->send_failure == 0 && writer_must_wait(stream)) {
        waitlist_wait(&stream->progress);
    }
    return stream->send_failure;
}

static void shut_down_stream(struct stream *base)
{
    struct socket_stream *stream = stream_of(base);
    if (!stream->is_shut_down) {
        stream->is_shut_down = true;
        stream->send_failure = -ECONNRESET;
        shutdown(stream->socket, SHUT_RDWR);
        waitlist_wake_all(&stream->progress);
    }
}

static void destroy_stream(struct socket_stream *stream)
{
    list_remove(&stream->streams->all, &stream->link);
    close(stream->socket);
    send_queue_release(&stream->queue);
    free(stream->message.msg_iov);
    free(stream);
}

// Whether the peer has acknowledged everything, or never will.
static bool is_settled(const struct socket_stream *stream)
{
    if (stream->is_sending || stream->send_failure != 0) {
        return !stream->is_sending;
    }
    int unacknowledged = 0;
    struct tcp_info info = {0};
    ioctl(stream->socket, SIOCOUTQ, &unacknowledged);
    getsockopt(stream->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return unacknowledged == 0 || info.tcpi_state == TCP_CLOSE;
}

static void discard_input(const struct socket_stream *stream)
{
    uint8_t ignored[16 * KIB];
    ssize_t size = sizeof ignored;
    for (size_t total = 0; size == sizeof ignored && total < DISCARD_BYTES_MAX; total += size) {
        size = recv(stream->socket, ignored, sizeof ignored, MSG_DONTWAIT | MSG_TRUNC);
    }
}

// Unread input would turn the goodbye into a reset, which the peer takes for a failure.
static void finish(struct socket_stream *stream)
{
    shutdown(stream->socket, SHUT_WR);
    discard_input(stream);
    destroy_stream(stream);
}

// The kernel answers input on a closed socket with a reset, and drops what it has not delivered. So
// the socket stays open, and input is discarded, until the peer has acknowledged everything.
static void linger(void *argument)
{
    struct socket_stream *stream = argument;
    uint64_t deadline = clock_now() + NET_LINGER_TIME;
    uint64_t pause = MILLISECOND;
    bool is_ended = false;
    while (!is_settled(stream)) {
        if (!stream->is_sending && !is_ended) {
            is_ended = true;
            shutdown(stream->socket, SHUT_WR);
        }
        discard_input(stream);
        if (clock_now() > deadline) {
            shut_down_stream(&stream->stream);
        }
        waitlist_wait_until(&stream->progress, clock_now() + pause);
        pause = min_u64(2 * pause, LINGER_PAUSE_MAX);
    }
    stream->streams->lingering_count--;
    finish(stream);
}

static void close_stream(struct stream *base)
{
    struct socket_stream *stream = stream_of(base);
    if (is_settled(stream) ||
        (!stream->is_sending && stream->streams->lingering_count >= LINGERING_MAX)) {
        finish(stream);
    } else {
        stream->streams->lingering_count++;
        fiber_spawn(linger, stream);
    }
}

static const struct stream_operations stream_operations = {
    .read = read_stream,
    .write = write_stream,
    .shutdown = shut_down_stream,
    .close = close_stream,
};

struct stream *socket_stream_create(struct socket_streams *streams, int socket,
                                    struct net_address remote)
{
    struct sockaddr_in local = {0};
    getsockname(socket, (struct sockaddr *)&local, &(socklen_t){sizeof local});

    struct socket_stream *stream = MEMORY_NEW(struct socket_stream);
    stream->stream = (struct stream){
        .operations = &stream_operations,
        .local = address_from_kernel(&local),
        .remote = remote,
    };
    stream->streams = streams;
    stream->socket = socket;
    stream->quiet_send.complete = quiet_send_completed;
    stream->send.complete = send_completed;
    list_append(&streams->all, &stream->link);
    return &stream->stream;
}

void socket_streams_destroy(struct socket_streams *streams)
{
    LIST_FOR_EACH_SAFE (link, &streams->all) {
        destroy_stream(CONTAINER_OF(link, struct socket_stream, link));
    }
}
