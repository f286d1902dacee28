// Proves nodes to each other with a mutual TLS handshake, after which the stream is plain again.
#pragma once

#include "net/rpc.h"
#include "net/tls/tls.h"

// `options` holds this node's key and certificate, and the authority, with TLS_TRUST_AUTHORITY. It
// must outlive the authenticator, and is read as each handshake starts. A peer must be a node of
// the cluster that our own certificate names; otherwise the handshake fails with -EACCES.
struct rpc_authenticator tls_authenticator(const struct tls_options *options);
