// Reads and verifies certificates.
#include <string.h>

#include "net/tls/library.h"

static int parse(const uint8_t *bytes, size_t size, mbedtls_x509_crt *loaded, struct error *error)
{
    int status = tls_library_start(error);
    if (status != 0) {
        return status;
    }
    status = mbedtls_x509_crt_parse(loaded, bytes, size);
    if (status > 0) {
        return error_set(error, -EINVAL, "cannot read %d of the certificates", status);
    }
    return status == 0 ? 0 : tls_error(error, -EINVAL, "cannot read the certificate", status);
}

int tls_certificate_load(const struct tls_certificate *certificate, mbedtls_x509_crt *loaded,
                         struct error *error)
{
    return parse(certificate->der, min_u64(certificate->size, sizeof certificate->der), loaded,
                 error);
}

int tls_certificate_from_pem(const char *text, struct tls_certificate *certificate,
                             struct error *error)
{
    mbedtls_x509_crt loaded;
    mbedtls_x509_crt_init(&loaded);
    int status = parse((const uint8_t *)text, strlen(text) + 1, &loaded, error);
    if (status == 0 && loaded.raw.len > sizeof certificate->der) {
        status = error_set(error, -EINVAL, "the certificate has %zu bytes, and the limit is %zu",
                           loaded.raw.len, sizeof certificate->der);
    }
    if (status == 0) {
        *certificate = (struct tls_certificate){.size = loaded.raw.len};
        memcpy(certificate->der, loaded.raw.p, loaded.raw.len);
    }
    mbedtls_x509_crt_free(&loaded);
    return status;
}

int tls_certificate_inspect(const struct tls_certificate *certificate, struct tls_subject *subject,
                            struct error *error)
{
    mbedtls_x509_crt loaded;
    mbedtls_x509_crt_init(&loaded);
    int status = tls_certificate_load(certificate, &loaded, error);
    if (status == 0) {
        status = tls_subject_read(&loaded, subject, error);
    }
    mbedtls_x509_crt_free(&loaded);
    return status;
}

int tls_verification_error(struct error *error, uint32_t flags)
{
    if (flags == MBEDTLS_X509_BADCERT_EXPIRED) {
        return error_set(error, -EKEYREJECTED,
                         "the certificate has expired: issue a new one, or correct the clock");
    }
    return error_set(error, -EKEYREJECTED,
                     "the certificate was not issued by this cluster's authority");
}

static int verify_loaded(mbedtls_x509_crt *certificate, mbedtls_x509_crt *authority,
                         struct tls_subject *subject, struct error *error)
{
    uint32_t flags;
    if (mbedtls_x509_crt_verify(certificate, authority, NULL, NULL, &flags, tls_forgive_clock,
                                NULL) != 0) {
        return tls_verification_error(error, flags);
    }
    return tls_subject_read(certificate, subject, error);
}

int tls_certificate_verify(const struct tls_certificate *certificate,
                           const struct tls_certificate *authority, struct tls_subject *subject,
                           struct error *error)
{
    mbedtls_x509_crt loaded;
    mbedtls_x509_crt loaded_authority;
    mbedtls_x509_crt_init(&loaded);
    mbedtls_x509_crt_init(&loaded_authority);
    int status = tls_certificate_load(certificate, &loaded, error);
    if (status == 0) {
        status = tls_certificate_load(authority, &loaded_authority, error);
    }
    if (status == 0) {
        status = verify_loaded(&loaded, &loaded_authority, subject, error);
    }
    mbedtls_x509_crt_free(&loaded);
    mbedtls_x509_crt_free(&loaded_authority);
    return status;
}
