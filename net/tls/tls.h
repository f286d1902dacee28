// TLS 1.3 over any stream. Handshakes copy what they need, so threads can share options.
#pragma once

#include "net/network.h"
#include "net/tls/certificate.h"

// What is asked of the peer's certificate. Host names are never checked: look at tls_peer().
enum tls_trust {
    TLS_TRUST_AUTHORITY, // it must show one that `authority` signed
    TLS_TRUST_OPTIONAL,  // for servers: the same, but a client may show none
    TLS_TRUST_ANYONE,    // a server asks for none; a client takes any, and must check the key
};

struct tls_options {
    // Our own. A client may leave both zeroed.
    struct tls_key key;
    struct tls_certificate certificate;

    enum tls_trust trust;
    struct tls_certificate authority;
};

// These shake hands by the monotonic `deadline`. On success `*stream` is replaced by an encrypted
// stream, which owns the old one. On failure the caller still has to close it. They return
// -EKEYREJECTED for a certificate that either side refused, -EPROTO, or an error of the stream.
// A client learns that its own certificate was refused only from its first read.
int tls_connect(struct stream **stream, const struct tls_options *options, uint64_t deadline,
                struct error *error);
int tls_accept(struct stream **stream, const struct tls_options *options, uint64_t deadline,
               struct error *error);

// Who is at the other end, for as long as the stream is open. NULL if the stream is not TLS, or the
// peer showed no certificate. The peer has always proved that it holds the public key; under
// TLS_TRUST_ANYONE its identity is only a claim.
const struct tls_subject *tls_peer(const struct stream *stream);
