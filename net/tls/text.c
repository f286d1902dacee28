// Keys and certificates as text: PEM, and fingerprints.
#include <mbedtls/pem.h>
#include <mbedtls/sha256.h>
#include <stdio.h>

#include "net/tls/library.h"

#define SHA256_BYTES 32

static void write_pem(const char *label, const uint8_t *der, size_t size, char text[TLS_PEM_BYTES])
{
    char begin[64];
    char end[64];
    snprintf(begin, sizeof begin, "-----BEGIN %s-----\n", label);
    snprintf(end, sizeof end, "-----END %s-----\n", label);
    size_t written;
    int status =
        mbedtls_pem_write_buffer(begin, end, der, size, (uint8_t *)text, TLS_PEM_BYTES, &written);
    ASSERT(status == 0);
}

void tls_key_to_pem(const struct tls_key *key, char text[TLS_PEM_BYTES])
{
    ASSERT(key->size <= sizeof key->der);
    write_pem("EC PRIVATE KEY", key->der, key->size, text);
}

void tls_public_key_to_pem(const struct tls_public_key *key, char text[TLS_PEM_BYTES])
{
    write_pem("PUBLIC KEY", key->der, sizeof key->der, text);
}

void tls_certificate_to_pem(const struct tls_certificate *certificate, char text[TLS_PEM_BYTES])
{
    ASSERT(certificate->size <= sizeof certificate->der);
    write_pem("CERTIFICATE", certificate->der, certificate->size, text);
}

static void write_fingerprint(const uint8_t *der, size_t size, char text[TLS_FINGERPRINT_BYTES])
{
    uint8_t hash[SHA256_BYTES];
    int status = mbedtls_sha256(der, size, hash, false);
    ASSERT(status == 0);
    for (size_t i = 0; i < sizeof hash; i++) {
        snprintf(text + 2 * i, 3, "%02x", hash[i]);
    }
}

void tls_public_key_fingerprint(const struct tls_public_key *key, char text[TLS_FINGERPRINT_BYTES])
{
    write_fingerprint(key->der, sizeof key->der, text);
}

void tls_certificate_fingerprint(const struct tls_certificate *certificate,
                                 char text[TLS_FINGERPRINT_BYTES])
{
    ASSERT(certificate->size <= sizeof certificate->der);
    write_fingerprint(certificate->der, certificate->size, text);
}
