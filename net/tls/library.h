// What the TLS sources share of mbedTLS. Nothing outside net/tls/ includes it.
#pragma once

#include <mbedtls/pk.h>
#include <mbedtls/x509_crt.h>

#include "net/tls/certificate.h"

// Comes before any other use of the library. Any thread may call it, and repeatedly.
int tls_library_start(struct error *error);

// The library's generator, in the form that its functions take.
int tls_random(void *unused, unsigned char *into, size_t size);

// Sets the message to `what` and the text of mbedTLS's `cause`, and returns `code`.
int tls_error(struct error *error, int code, const char *what, int cause);

// These fill a context that the caller has initialized, and frees whatever they return.
int tls_key_load(const struct tls_key *key, mbedtls_pk_context *loaded, struct error *error);
int tls_certificate_load(const struct tls_certificate *certificate, mbedtls_x509_crt *loaded,
                         struct error *error);

// Fails unless the key is on P-256.
int tls_public_key_store(const mbedtls_pk_context *loaded, struct tls_public_key *key,
                         struct error *error);

// Room for an identity as a distinguished name.
#define TLS_SUBJECT_NAME_BYTES 512

int tls_subject_name(const struct tls_identity *identity, char text[TLS_SUBJECT_NAME_BYTES],
                     struct error *error);
int tls_subject_read(const mbedtls_x509_crt *certificate, struct tls_subject *subject,
                     struct error *error);

// mbedTLS's verification callback. It applies our policy on dates.
int tls_forgive_clock(void *unused, mbedtls_x509_crt *certificate, int depth, uint32_t *flags);

// Explains the flags of a failed verification, and returns -EKEYREJECTED.
int tls_verification_error(struct error *error, uint32_t flags);
