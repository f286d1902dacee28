#include "net/tls/authenticator.h"

#include "base/log.h"
#include "net/address.h"
#include "net/tls/library.h"
#include "net/tls/session.h"

static int check_membership(const struct tls_session *session, struct error *error)
{
    struct tls_subject own;
    int status = tls_subject_read(&session->certificate, &own, error);
    if (status != 0) {
        return status;
    }
    const struct tls_identity *peer = &session->peer.identity;
    if (own.identity.role != TLS_ROLE_NODE || peer->role != TLS_ROLE_NODE) {
        return error_set(error, -EACCES, "both certificates must be those of nodes");
    }
    if (memcmp(peer->cluster_id, own.identity.cluster_id, sizeof peer->cluster_id) != 0) {
        return error_set(error, -EACCES, "it belongs to another cluster");
    }
    return 0;
}

static int authenticate(const struct tls_options *options, struct stream *stream, int side,
                        uint32_t *node, uint64_t deadline)
{
    ASSERT(options->trust == TLS_TRUST_AUTHORITY);
    struct error error;
    struct tls_session *session = tls_session_create(stream, false);
    int status = tls_session_handshake(session, side, options, deadline, &error);
    if (status == 0) {
        status = check_membership(session, &error);
    }
    if (status == 0) {
        *node = session->peer.identity.node;
    } else {
        log_debug("cannot authenticate %s: %s", net_address_text(stream->remote).text,
                  error.message);
    }
    tls_session_destroy(session);
    return status;
}

static int authenticate_server(void *context, struct stream *stream, uint32_t expected_node,
                               uint64_t deadline)
{
    uint32_t node = 0;
    int status = authenticate(context, stream, MBEDTLS_SSL_IS_CLIENT, &node, deadline);
    return status == 0 && node != expected_node ? -EACCES : status;
}

static int authenticate_client(void *context, struct stream *stream, uint32_t *node,
                               uint64_t deadline)
{
    return authenticate(context, stream, MBEDTLS_SSL_IS_SERVER, node, deadline);
}

struct rpc_authenticator tls_authenticator(const struct tls_options *options)
{
    return (struct rpc_authenticator){
        .connect = authenticate_server,
        .accept = authenticate_client,
        .context = (void *)options,
    };
}
