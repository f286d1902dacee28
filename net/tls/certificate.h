// Keys and X.509 certificates, all ECDSA on P-256.
//
// They are plain values that hold DER: copy, store and share them between threads freely. Nothing
// here needs a core. Functions return 0, or a negative errno and a message.
#pragma once

#include "base/error.h"

#define TLS_CLUSTER_ID_BYTES 16
#define TLS_NAME_BYTES 65        // with the NUL
#define TLS_PEM_BYTES 2048       // holds any key or certificate as text
#define TLS_FINGERPRINT_BYTES 65 // with the NUL

struct tls_key {
    size_t size;
    uint8_t der[160];
};

// A SubjectPublicKeyInfo. Equal keys have equal bytes.
struct tls_public_key {
    uint8_t der[91];
};

struct tls_certificate {
    size_t size;
    uint8_t der[1024];
};

enum tls_role {
    TLS_ROLE_NONE, // a certificate that Weft did not make
    TLS_ROLE_AUTHORITY,
    TLS_ROLE_OPERATOR,
    TLS_ROLE_NODE,
    TLS_ROLE_UNCERTIFIED, // a node that belongs to no cluster yet
};

struct tls_identity {
    enum tls_role role;
    char name[TLS_NAME_BYTES]; // for people; not empty
    // For TLS_ROLE_NODE only.
    uint32_t node;
    uint8_t cluster_id[TLS_CLUSTER_ID_BYTES];
};

// What a certificate says. It is proven only once the certificate has been verified.
struct tls_subject {
    struct tls_identity identity;
    struct tls_public_key public_key;
};

// A freshly booted server's clock can be years off, and must not keep it out of its cluster. So
// certificates are valid from 1970, and only an operator's is ever refused as expired.
struct tls_issue {
    struct tls_subject subject;
    uint32_t ip;             // an address for programs such as curl to check, or 0
    uint64_t expiry_seconds; // since 1970, or 0 for never
};

int tls_key_generate(struct tls_key *key, struct error *error);
int tls_key_public(const struct tls_key *key, struct tls_public_key *public_key,
                   struct error *error);

// Makes the certificate of a new authority, which can sign others.
int tls_certificate_make_authority(const struct tls_key *key, const char *name,
                                   struct tls_certificate *certificate, struct error *error);

// Makes the certificate, with TLS_ROLE_UNCERTIFIED, that a node shows until it is issued one.
int tls_certificate_self_sign(const struct tls_key *key, const char *name,
                              struct tls_certificate *certificate, struct error *error);

// Certifies a node or an operator.
int tls_certificate_issue(const struct tls_certificate *authority,
                          const struct tls_key *authority_key, const struct tls_issue *issue,
                          struct tls_certificate *certificate, struct error *error);

// Reads a certificate without verifying it.
int tls_certificate_inspect(const struct tls_certificate *certificate, struct tls_subject *subject,
                            struct error *error);

// Reads a certificate, or fails with -EKEYREJECTED unless `authority` signed it.
int tls_certificate_verify(const struct tls_certificate *certificate,
                           const struct tls_certificate *authority, struct tls_subject *subject,
                           struct error *error);

// These read the first key or certificate in `text`, and check it.
int tls_key_from_pem(const char *text, struct tls_key *key, struct error *error);
int tls_public_key_from_pem(const char *text, struct tls_public_key *key, struct error *error);
int tls_certificate_from_pem(const char *text, struct tls_certificate *certificate,
                             struct error *error);

void tls_key_to_pem(const struct tls_key *key, char text[TLS_PEM_BYTES]);
void tls_public_key_to_pem(const struct tls_public_key *key, char text[TLS_PEM_BYTES]);
void tls_certificate_to_pem(const struct tls_certificate *certificate, char text[TLS_PEM_BYTES]);

// The SHA-256 of the DER, in lower-case hexadecimal.
void tls_public_key_fingerprint(const struct tls_public_key *key, char text[TLS_FINGERPRINT_BYTES]);
void tls_certificate_fingerprint(const struct tls_certificate *certificate,
                                 char text[TLS_FINGERPRINT_BYTES]);
