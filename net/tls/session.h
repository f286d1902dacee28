// One TLS session over a stream, for the encrypted stream and the authenticator to share.
//
// mbedTLS never blocks here: it takes its input from a buffer and leaves its output in one, and we
// do the I/O between calls. So one fiber can read while another writes, and each flight of the
// handshake leaves in one piece.
#pragma once

#include <mbedtls/ssl.h>

#include "base/sync.h"
#include "net/tls/tls.h"

#define TLS_INPUT_BYTES (17 * KIB) // a whole record

struct tls_session {
    struct stream *transport;
    bool reads_ahead; // or else takes no byte from the transport that mbedTLS did not ask for

    bool has_peer;
    struct tls_subject peer;

    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_pk_context key;
    mbedtls_x509_crt certificate;
    mbedtls_x509_crt authority;

    struct payload output;
    struct mutex flushing;

    size_t wanted_bytes;
    size_t input_start;
    size_t input_end;
    uint8_t input[TLS_INPUT_BYTES];
};

struct tls_session *tls_session_create(struct stream *transport, bool reads_ahead);

// Leaves the transport open.
void tls_session_destroy(struct tls_session *session);

// `side` is MBEDTLS_SSL_IS_CLIENT or MBEDTLS_SSL_IS_SERVER. Fails as tls_connect() does.
int tls_session_handshake(struct tls_session *session, int side, const struct tls_options *options,
                          uint64_t deadline, struct error *error);

// Call it when mbedTLS wants to read. Returns as stream_read() does.
int64_t tls_session_fill(struct tls_session *session, uint64_t deadline);

// Writes what mbedTLS has produced.
int tls_session_flush(struct tls_session *session);

// The negative errno for a fatal result of mbedTLS.
int tls_session_errno(const struct tls_session *session, int cause);
