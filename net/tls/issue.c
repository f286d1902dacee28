// Makes certificates.
#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "net/tls/library.h"

#define SERIAL_BYTES 16
#define EARLIEST_DATE "19700101000000"
#define NO_EXPIRY_SECONDS 253402300799 // the end of 9999, as RFC 5280 section 4.1.2.5 asks

// mbedTLS's setters fail only for lack of memory or by our own mistake, so their results are
// combined and checked once.
static int set_serial_and_dates(mbedtls_x509write_cert *draft, uint64_t expiry_seconds)
{
    uint8_t serial[SERIAL_BYTES];
    int status = tls_random(NULL, serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40; // positive, with no leading zero
    status |= mbedtls_x509write_crt_set_serial_raw(draft, serial, sizeof serial);

    time_t expiry = expiry_seconds == 0 ? NO_EXPIRY_SECONDS
                                        : (time_t)min_u64(expiry_seconds, NO_EXPIRY_SECONDS);
    struct tm fields;
    char last_date[sizeof EARLIEST_DATE];
    strftime(last_date, sizeof last_date, "%Y%m%d%H%M%S", gmtime_r(&expiry, &fields));
    return status | mbedtls_x509write_crt_set_validity(draft, EARLIEST_DATE, last_date);
}

static int set_extensions(mbedtls_x509write_cert *draft, const struct tls_issue *issue)
{
    bool is_authority = issue->subject.identity.role == TLS_ROLE_AUTHORITY;
    int status =
        mbedtls_x509write_crt_set_basic_constraints(draft, is_authority, is_authority ? 0 : -1);
    status |= mbedtls_x509write_crt_set_key_usage(
        draft, is_authority ? MBEDTLS_X509_KU_KEY_CERT_SIGN | MBEDTLS_X509_KU_CRL_SIGN
                            : MBEDTLS_X509_KU_DIGITAL_SIGNATURE);
    status |= mbedtls_x509write_crt_set_subject_key_identifier(draft);
    status |= mbedtls_x509write_crt_set_authority_key_identifier(draft);
    if (issue->ip != 0) {
        uint32_t ip = htobe32(issue->ip);
        mbedtls_x509_san_list names = {
            .node = {.type = MBEDTLS_X509_SAN_IP_ADDRESS,
                     .san.unstructured_name = {.p = (uint8_t *)&ip, .len = sizeof ip}},
        };
        status |= mbedtls_x509write_crt_set_subject_alternative_name(draft, &names);
    }
    return status;
}

// `draft` has its keys already.
static int complete(mbedtls_x509write_cert *draft, const struct tls_identity *issuer,
                    const struct tls_issue *issue, struct tls_certificate *certificate,
                    struct error *error)
{
    char subject_name[TLS_SUBJECT_NAME_BYTES];
    char issuer_name[TLS_SUBJECT_NAME_BYTES];
    if (tls_subject_name(&issue->subject.identity, subject_name, error) != 0 ||
        tls_subject_name(issuer, issuer_name, error) != 0) {
        return -EINVAL;
    }
    mbedtls_x509write_crt_set_md_alg(draft, MBEDTLS_MD_SHA256);
    int status = mbedtls_x509write_crt_set_subject_name(draft, subject_name);
    status |= mbedtls_x509write_crt_set_issuer_name(draft, issuer_name);
    status |= set_serial_and_dates(draft, issue->expiry_seconds);
    status |= set_extensions(draft, issue);
    if (status != 0) {
        return error_set(error, -EIO, "cannot fill in the certificate");
    }

    // mbedTLS writes DER backwards from the end of its buffer.
    uint8_t der[sizeof certificate->der];
    int size = mbedtls_x509write_crt_der(draft, der, sizeof der, tls_random, NULL);
    if (size < 0) {
        return tls_error(error, -EIO, "cannot sign the certificate", size);
    }
    *certificate = (struct tls_certificate){.size = size};
    memcpy(certificate->der, der + sizeof der - size, size);
    return 0;
}

static int sign(const struct tls_identity *issuer, const struct tls_key *issuer_key,
                const struct tls_issue *issue, struct tls_certificate *certificate,
                struct error *error)
{
    mbedtls_pk_context signer;
    mbedtls_pk_context subject;
    mbedtls_x509write_cert draft;
    mbedtls_pk_init(&signer);
    mbedtls_pk_init(&subject);
    mbedtls_x509write_crt_init(&draft);
    mbedtls_x509write_crt_set_issuer_key(&draft, &signer);
    mbedtls_x509write_crt_set_subject_key(&draft, &subject);

    const struct tls_public_key *key = &issue->subject.public_key;
    int status = tls_key_load(issuer_key, &signer, error);
    if (status == 0 && mbedtls_pk_parse_public_key(&subject, key->der, sizeof key->der) != 0) {
        status = error_set(error, -EINVAL, "the public key to be certified is malformed");
    }
    if (status == 0) {
        status = complete(&draft, issuer, issue, certificate, error);
    }

    mbedtls_x509write_crt_free(&draft);
    mbedtls_pk_free(&subject);
    mbedtls_pk_free(&signer);
    return status;
}

static int self_sign(const struct tls_key *key, enum tls_role role, const char *name,
                     struct tls_certificate *certificate, struct error *error)
{
    // A name that is too long is left without its NUL, and so is refused.
    struct tls_issue issue = {.subject.identity.role = role};
    memcpy(issue.subject.identity.name, name, strnlen(name, TLS_NAME_BYTES));
    int status = tls_key_public(key, &issue.subject.public_key, error);
    return status != 0 ? status : sign(&issue.subject.identity, key, &issue, certificate, error);
}

int tls_certificate_make_authority(const struct tls_key *key, const char *name,
                                   struct tls_certificate *certificate, struct error *error)
{
    return self_sign(key, TLS_ROLE_AUTHORITY, name, certificate, error);
}

int tls_certificate_self_sign(const struct tls_key *key, const char *name,
                              struct tls_certificate *certificate, struct error *error)
{
    return self_sign(key, TLS_ROLE_UNCERTIFIED, name, certificate, error);
}

int tls_certificate_issue(const struct tls_certificate *authority,
                          const struct tls_key *authority_key, const struct tls_issue *issue,
                          struct tls_certificate *certificate, struct error *error)
{
    const struct tls_identity *identity = &issue->subject.identity;
    if (identity->role != TLS_ROLE_OPERATOR &&
        (identity->role != TLS_ROLE_NODE || identity->node == 0)) {
        return error_set(error, -EINVAL, "only an operator, or a node with an id, is certified");
    }

    struct tls_subject issuer;
    struct tls_public_key signer;
    if (tls_certificate_inspect(authority, &issuer, error) != 0 ||
        tls_key_public(authority_key, &signer, error) != 0) {
        return error_prefix(error, -EINVAL, "the authority");
    }
    if (issuer.identity.role != TLS_ROLE_AUTHORITY) {
        return error_set(error, -EINVAL, "the signing certificate is not a Weft authority's");
    }
    if (memcmp(signer.der, issuer.public_key.der, sizeof signer.der) != 0) {
        return error_set(error, -EINVAL, "the authority's key does not belong to its certificate");
    }
    return sign(&issuer.identity, authority_key, issue, certificate, error);
}
