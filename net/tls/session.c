#include "net/tls/session.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/tls/library.h"

// Our client sends a share for the first group only. Others' clients mostly lead with X25519.
static const uint16_t groups[] = {
    MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1,
    MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
    MBEDTLS_SSL_IANA_TLS_GROUP_NONE,
};

static const int cipher_suites[] = {
    MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
    MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
    MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
    0,
};

static const uint16_t signature_schemes[] = {
    MBEDTLS_TLS1_3_SIG_ECDSA_SECP256R1_SHA256,
    MBEDTLS_TLS1_3_SIG_NONE,
};

struct tls_session *tls_session_create(struct stream *transport, bool reads_ahead)
{
    struct tls_session *session = MEMORY_NEW(struct tls_session);
    session->transport = transport;
    session->reads_ahead = reads_ahead;
    mbedtls_ssl_init(&session->ssl);
    mbedtls_ssl_config_init(&session->config);
    mbedtls_pk_init(&session->key);
    mbedtls_x509_crt_init(&session->certificate);
    mbedtls_x509_crt_init(&session->authority);
    return session;
}

void tls_session_destroy(struct tls_session *session)
{
    mbedtls_ssl_free(&session->ssl);
    mbedtls_ssl_config_free(&session->config);
    mbedtls_pk_free(&session->key);
    mbedtls_x509_crt_free(&session->certificate);
    mbedtls_x509_crt_free(&session->authority);
    payload_release(&session->output);
    free(session);
}

// ---- Input and output

static int keep_output(void *context, const unsigned char *bytes, size_t size)
{
    struct tls_session *session = context;
    payload_append(&session->output, slice_copy(bytes, size));
    return (int)size;
}

// mbedTLS asks for a record's header, and then for exactly the rest of it.
static int give_input(void *context, unsigned char *into, size_t capacity)
{
    struct tls_session *session = context;
    size_t size = min_u64(capacity, session->input_end - session->input_start);
    if (size == 0) {
        session->wanted_bytes = capacity;
        return MBEDTLS_ERR_SSL_WANT_READ;
    }
    memcpy(into, session->input + session->input_start, size);
    session->input_start += size;
    return (int)size;
}

int64_t tls_session_fill(struct tls_session *session, uint64_t deadline)
{
    // mbedTLS also says that it wants to read after it has skipped a record.
    if (session->wanted_bytes == 0) {
        return 1;
    }
    size_t capacity = sizeof session->input;
    if (!session->reads_ahead) {
        capacity = min_u64(capacity, session->wanted_bytes);
    }
    session->wanted_bytes = 0;
    int64_t count = stream_read(session->transport, session->input, capacity, deadline);
    session->input_start = 0;
    session->input_end = count > 0 ? count : 0;
    return count;
}

int tls_session_flush(struct tls_session *session)
{
    mutex_lock(&session->flushing);
    struct payload output = session->output;
    session->output = (struct payload){0};
    int status = output.size > 0 ? stream_write(session->transport, &output) : 0;
    payload_release(&output);
    mutex_unlock(&session->flushing);
    return status;
}

// ---- The handshake

static int load_credentials(struct tls_session *session, const struct tls_options *options,
                            struct error *error)
{
    if (tls_key_load(&options->key, &session->key, error) != 0 ||
        tls_certificate_load(&options->certificate, &session->certificate, error) != 0) {
        return error_prefix(error, -EINVAL, "our own credentials");
    }
    int status = mbedtls_ssl_conf_own_cert(&session->config, &session->certificate, &session->key);
    return status == 0 ? 0 : tls_error(error, -EIO, "cannot set up TLS", status);
}

static int load_trust(struct tls_session *session, int side, const struct tls_options *options,
                      struct error *error)
{
    mbedtls_ssl_config *config = &session->config;
    if (options->trust == TLS_TRUST_ANYONE) {
        mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_NONE);
        return 0;
    }
    if (tls_certificate_load(&options->authority, &session->authority, error) != 0) {
        return error_prefix(error, -EINVAL, "the authority");
    }
    mbedtls_ssl_conf_ca_chain(config, &session->authority, NULL);
    mbedtls_ssl_conf_verify(config, tls_forgive_clock, NULL);
    // A server refuses its client in identify_peer(). mbedTLS's own refusal would go out under the
    // handshake's keys, which the client has dropped by then, and so look like corruption.
    mbedtls_ssl_conf_authmode(config, side == MBEDTLS_SSL_IS_SERVER ? MBEDTLS_SSL_VERIFY_OPTIONAL
                                                                    : MBEDTLS_SSL_VERIFY_REQUIRED);
    return 0;
}

// With no ticket callbacks, a server sends nothing after the handshake that we did not write.
static int configure(struct tls_session *session, int side, const struct tls_options *options,
                     struct error *error)
{
    ASSERT(side == MBEDTLS_SSL_IS_SERVER || options->trust != TLS_TRUST_OPTIONAL);
    int status = tls_library_start(error);
    if (status != 0) {
        return status;
    }
    mbedtls_ssl_config *config = &session->config;
    status = mbedtls_ssl_config_defaults(config, side, MBEDTLS_SSL_TRANSPORT_STREAM,
                                         MBEDTLS_SSL_PRESET_DEFAULT);
    if (status != 0) {
        return tls_error(error, -EIO, "cannot set up TLS", status);
    }
    mbedtls_ssl_conf_rng(config, tls_random, NULL);
    mbedtls_ssl_conf_min_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_3);
    mbedtls_ssl_conf_tls13_key_exchange_modes(config,
                                              MBEDTLS_SSL_TLS1_3_KEY_EXCHANGE_MODE_EPHEMERAL);
    mbedtls_ssl_conf_groups(config, groups);
    mbedtls_ssl_conf_ciphersuites(config, cipher_suites);
    mbedtls_ssl_conf_sig_algs(config, signature_schemes);

    status = load_trust(session, side, options, error);
    if (status == 0 && (side == MBEDTLS_SSL_IS_SERVER || options->certificate.size > 0)) {
        status = load_credentials(session, options, error);
    }
    if (status != 0) {
        return status;
    }

    status = mbedtls_ssl_setup(&session->ssl, config);
    if (status == 0) {
        status = mbedtls_ssl_set_hostname(&session->ssl, NULL);
    }
    mbedtls_ssl_set_bio(&session->ssl, session, keep_output, give_input, NULL);
    return status == 0 ? 0 : tls_error(error, -EIO, "cannot set up TLS", status);
}

int tls_session_errno(const struct tls_session *session, int cause)
{
    if (cause != MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE) {
        return -EPROTO;
    }
    // mbedTLS has no accessor for the alert, whose record is still the current one.
    switch (session->ssl.MBEDTLS_PRIVATE(in_msg)[1]) {
    case MBEDTLS_SSL_ALERT_MSG_NO_CERT:
    case MBEDTLS_SSL_ALERT_MSG_BAD_CERT:
    case MBEDTLS_SSL_ALERT_MSG_UNSUPPORTED_CERT:
    case MBEDTLS_SSL_ALERT_MSG_CERT_EXPIRED:
    case MBEDTLS_SSL_ALERT_MSG_CERT_UNKNOWN:
    case MBEDTLS_SSL_ALERT_MSG_UNKNOWN_CA:
    case MBEDTLS_SSL_ALERT_MSG_ACCESS_DENIED:
    case MBEDTLS_SSL_ALERT_MSG_CERT_REQUIRED:
        return -EKEYREJECTED;
    default:
        return -EPROTO;
    }
}

static int explain_failure(struct tls_session *session, int cause, struct error *error)
{
    if (cause == MBEDTLS_ERR_X509_CERT_VERIFY_FAILED) {
        return tls_verification_error(error, mbedtls_ssl_get_verify_result(&session->ssl));
    }
    if (tls_session_errno(session, cause) == -EKEYREJECTED) {
        return error_set(error, -EKEYREJECTED, "the peer refused our certificate");
    }
    return tls_error(error, -EPROTO, "the TLS 1.3 handshake failed", cause);
}

static int exchange_flights(struct tls_session *session, uint64_t deadline, struct error *error)
{
    for (;;) {
        int cause = mbedtls_ssl_handshake(&session->ssl);
        int64_t status = tls_session_flush(session);
        if (cause != 0 && cause != MBEDTLS_ERR_SSL_WANT_READ) {
            return explain_failure(session, cause, error);
        }
        if (status == 0 && cause == 0) {
            return 0;
        }
        if (status == 0) {
            status = clock_now() < deadline ? tls_session_fill(session, deadline) : -ETIMEDOUT;
        }
        if (status <= 0) {
            return error_set_errno(error, status == 0 ? -ECONNRESET : (int)status,
                                   "the TLS handshake was cut short");
        }
    }
}

static int refuse(struct tls_session *session, unsigned char alert)
{
    mbedtls_ssl_send_alert_message(&session->ssl, MBEDTLS_SSL_ALERT_LEVEL_FATAL, alert);
    tls_session_flush(session);
    return -EKEYREJECTED;
}

static int identify_peer(struct tls_session *session, enum tls_trust trust, struct error *error)
{
    const mbedtls_x509_crt *certificate = mbedtls_ssl_get_peer_cert(&session->ssl);
    if (certificate == NULL && trust == TLS_TRUST_AUTHORITY) {
        error_set(error, -EKEYREJECTED, "the peer showed no certificate");
        return refuse(session, MBEDTLS_SSL_ALERT_MSG_CERT_REQUIRED);
    }
    if (certificate == NULL) {
        return 0;
    }

    uint32_t flags = mbedtls_ssl_get_verify_result(&session->ssl);
    if (trust != TLS_TRUST_ANYONE && flags != 0) {
        tls_verification_error(error, flags);
        return refuse(session, flags == MBEDTLS_X509_BADCERT_EXPIRED
                                   ? MBEDTLS_SSL_ALERT_MSG_CERT_EXPIRED
                                   : MBEDTLS_SSL_ALERT_MSG_BAD_CERT);
    }
    if (tls_subject_read(certificate, &session->peer, error) != 0) {
        return refuse(session, MBEDTLS_SSL_ALERT_MSG_UNSUPPORTED_CERT);
    }
    session->has_peer = true;
    return 0;
}

int tls_session_handshake(struct tls_session *session, int side, const struct tls_options *options,
                          uint64_t deadline, struct error *error)
{
    enum tls_trust trust = options->trust;
    int status = configure(session, side, options, error);
    if (status == 0) {
        status = exchange_flights(session, deadline, error);
    }
    return status == 0 ? identify_peer(session, trust, error) : status;
}
