// The encrypted stream.
#include "base/clock.h"
#include "base/memory.h"
#include "base/wire.h"
#include "net/tls/session.h"

#define RECORD_BYTES ((size_t)MBEDTLS_SSL_OUT_CONTENT_LEN)
#define FLUSH_BYTES (256 * KIB)
#define FAREWELL_TIME (5 * SECOND)

struct tls_stream {
    struct stream stream;
    struct tls_session *session;
    int failure; // once set, mbedTLS is not called again
};

static struct tls_stream *tls_stream_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct tls_stream, stream);
}

static int64_t tls_read(struct stream *stream, void *into, size_t capacity, uint64_t deadline)
{
    struct tls_stream *tls = tls_stream_of(stream);
    while (tls->failure == 0) {
        int count = mbedtls_ssl_read(&tls->session->ssl, into, capacity);
        if (count > 0) {
            return count;
        }
        if (count == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY) {
            return 0;
        }
        if (count == MBEDTLS_ERR_SSL_WANT_READ) {
            int64_t filled = tls_session_fill(tls->session, deadline);
            // An end that the peer did not announce may be a truncation.
            if (filled <= 0) {
                return filled == 0 ? -ECONNRESET : filled;
            }
        } else if (count < 0) {
            tls->failure = tls_session_errno(tls->session, count);
        }
    }
    return tls->failure;
}

static int write_record(struct tls_stream *tls, const uint8_t *bytes, size_t size)
{
    // The peer may have asked for shorter records.
    while (size > 0 && tls->failure == 0) {
        int count = mbedtls_ssl_write(&tls->session->ssl, bytes, size);
        if (count < 0) {
            tls->failure = -EPROTO;
        } else {
            bytes += count;
            size -= count;
        }
    }
    if (tls->failure == 0 && tls->session->output.size >= FLUSH_BYTES) {
        return tls_session_flush(tls->session);
    }
    return tls->failure;
}

// Small slices share a record, and the bulk of a large one is encrypted from where it is.
static int tls_write(struct stream *stream, const struct payload *payload)
{
    struct tls_stream *tls = tls_stream_of(stream);
    const struct slice *slices = payload_slices(payload);
    uint8_t record[RECORD_BYTES];
    struct wire_writer gathered = wire_writer(record, sizeof record);
    int status = 0;

    for (size_t i = 0; i < payload->count; i++) {
        struct wire_reader source = wire_reader(slices[i].data, slices[i].size);
        while (status == 0 && source.remaining > 0) {
            size_t size = min_u64(source.remaining, RECORD_BYTES - gathered.size);
            const uint8_t *bytes = wire_take(&source, size);
            if (size == RECORD_BYTES) {
                status = write_record(tls, bytes, size);
                continue;
            }
            wire_put_bytes(&gathered, bytes, size);
            if (gathered.size == RECORD_BYTES) {
                status = write_record(tls, record, gathered.size);
                gathered.size = 0;
            }
        }
    }
    if (status == 0) {
        status = write_record(tls, record, gathered.size);
    }
    return status == 0 ? tls_session_flush(tls->session) : status;
}

static void tls_shutdown(struct stream *stream)
{
    struct tls_stream *tls = tls_stream_of(stream);
    tls->failure = -ECONNRESET;
    stream_shutdown(tls->session->transport);
}

static void send_farewell(void *argument)
{
    struct tls_session *session = argument;
    if (mbedtls_ssl_close_notify(&session->ssl) == 0) {
        tls_session_flush(session);
    }
}

// A fiber of its own, since closing never blocks, and a peer that does not read blocks a write.
static void finish_closing(void *argument)
{
    struct tls_stream *tls = argument;
    struct stream *transport = tls->session->transport;
    if (tls->failure == 0) {
        struct fiber_group farewell = {0};
        fiber_group_spawn(&farewell, send_farewell, tls->session);
        if (!waitlist_wait_until(&farewell.finished, clock_now() + FAREWELL_TIME)) {
            stream_shutdown(transport);
        }
        fiber_group_wait(&farewell);
    }
    stream_close(transport);
    tls_session_destroy(tls->session);
    free(tls);
}

static void tls_close(struct stream *stream)
{
    fiber_spawn(finish_closing, tls_stream_of(stream));
}

static const struct stream_operations operations = {
    .read = tls_read,
    .write = tls_write,
    .shutdown = tls_shutdown,
    .close = tls_close,
};

static int wrap(struct stream **stream, int side, const struct tls_options *options,
                uint64_t deadline, struct error *error)
{
    struct tls_session *session = tls_session_create(*stream, true);
    int status = tls_session_handshake(session, side, options, deadline, error);
    if (status != 0) {
        tls_session_destroy(session);
        return status;
    }
    struct tls_stream *tls = MEMORY_NEW(struct tls_stream);
    tls->stream = **stream;
    tls->stream.operations = &operations;
    tls->session = session;
    *stream = &tls->stream;
    return 0;
}

int tls_connect(struct stream **stream, const struct tls_options *options, uint64_t deadline,
                struct error *error)
{
    return wrap(stream, MBEDTLS_SSL_IS_CLIENT, options, deadline, error);
}

int tls_accept(struct stream **stream, const struct tls_options *options, uint64_t deadline,
               struct error *error)
{
    return wrap(stream, MBEDTLS_SSL_IS_SERVER, options, deadline, error);
}

const struct tls_subject *tls_peer(const struct stream *stream)
{
    if (stream->operations != &operations) {
        return NULL;
    }
    const struct tls_session *session = tls_stream_of(stream)->session;
    return session->has_peer ? &session->peer : NULL;
}
