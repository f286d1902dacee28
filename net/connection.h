// Buffered messages over a stream, for every protocol that serves many requests on one connection.
//
// One fiber reads. Any fiber of the same core may send, and all that is sent in one turn leaves in
// one stream_write(). A server's reader typically loops:
//
//     connection_wait_queued(connection, limit, deadline);    a peer that does not read is not read
//     connection_peek(connection, HEADER_BYTES, NEVER, &header);    check the sizes in it
//     connection_read(connection, size, deadline, &message);
//     connection_retain(connection);    for the handler's fiber, which sends and then releases
#pragma once

#include "base/wire.h"
#include "net/network.h"

// A read of this much or more goes straight into a block-aligned buffer of its own.
#define CONNECTION_LARGE_BYTES (32 * KIB)

struct connection;

// Takes over the stream. The caller holds the first reference.
struct connection *connection_create(struct stream *stream);
void connection_retain(struct connection *connection);

// What a server's connections hold between them. Zero it, and set the limit.
struct connection_pool {
    size_t input_limit_bytes; // past it, a connection reads no further ahead than it must
    size_t input_bytes;
    size_t queued_bytes;
};

// Call it before any read or send. The pool must outlast the connection.
void connection_join(struct connection *connection, struct connection_pool *pool);

// Never blocks. After the last reference, queued bytes get some seconds to leave, and the stream is
// closed.
void connection_release(struct connection *connection);

// Breaks the connection: reads and waits fail, and what is queued or sent later is dropped. A
// failed write does the same.
void connection_shutdown(struct connection *connection);
bool connection_is_broken(const struct connection *connection);

// For its addresses and identity only.
struct stream *connection_stream(const struct connection *connection);

// ---- Reading. Each call returns 0, -EPIPE if the peer ended the stream first, -ECONNRESET on a
// broken connection, -ETIMEDOUT at the monotonic `deadline`, or another error of the stream.

// Waits for `size` bytes, at most CONNECTION_LARGE_BYTES, and consumes none. `bytes` then covers
// all that has arrived, which may be more, until the next read. A time-out loses nothing.
int connection_peek(struct connection *connection, size_t size, uint64_t deadline,
                    struct wire_reader *bytes);

// Consumes bytes that connection_peek() has shown.
void connection_consume(struct connection *connection, size_t size);

// Reads exactly `size` bytes, which the caller has checked against its limits. A small slice shares
// the read-ahead buffer, and so holds up to 128 KiB: copy what is kept beyond a request. After a
// failure the slice is empty, and the connection must not be read again.
int connection_read(struct connection *connection, size_t size, uint64_t deadline,
                    struct slice *slice);

// Counts every byte that has arrived, also those of a read that is still waiting.
uint64_t connection_received_bytes(const struct connection *connection);

// ---- Sending. It never blocks, so a message that is sent in several calls stays in one piece.

// Queues `size` bytes, which the caller fills before it blocks or sends anything else.
__attribute__((returns_nonnull)) uint8_t *connection_reserve(struct connection *connection,
                                                             size_t size);

// Queues a copy.
void connection_send_bytes(struct connection *connection, const void *bytes, size_t size);

// Queues references of its own.
void connection_send_payload(struct connection *connection, const struct payload *payload);

// The bytes that the stream has not accepted yet. Senders keep this bounded.
size_t connection_queued_bytes(const struct connection *connection);

// Waits until the stream holds nothing back, or the connection is shut down. Call it last, when
// nothing is queued.
void connection_flush(struct connection *connection);

// Waits until at most `limit` bytes are queued. Returns 0, -ETIMEDOUT or -ECONNRESET.
int connection_wait_queued(struct connection *connection, size_t limit, uint64_t deadline);
