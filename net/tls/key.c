#include <mbedtls/platform_util.h>
#include <string.h>

#include "net/tls/library.h"

static int require_p256(const mbedtls_pk_context *loaded, struct error *error)
{
    if (mbedtls_pk_get_type(loaded) != MBEDTLS_PK_ECKEY ||
        mbedtls_ecp_keypair_get_group_id(mbedtls_pk_ec(*loaded)) != MBEDTLS_ECP_DP_SECP256R1) {
        return error_set(error, -EINVAL, "the key is not an ECDSA key on the curve P-256");
    }
    return 0;
}

static int store_key(const mbedtls_pk_context *loaded, struct tls_key *key, struct error *error)
{
    int status = require_p256(loaded, error);
    if (status != 0) {
        return status;
    }
    // mbedTLS writes DER backwards from the end of its buffer.
    int size = mbedtls_pk_write_key_der(loaded, key->der, sizeof key->der);
    if (size < 0) {
        return tls_error(error, -EINVAL, "cannot encode the key", size);
    }
    memmove(key->der, key->der + sizeof key->der - size, size);
    mbedtls_platform_zeroize(key->der + size, sizeof key->der - size);
    key->size = size;
    return 0;
}

int tls_public_key_store(const mbedtls_pk_context *loaded, struct tls_public_key *key,
                         struct error *error)
{
    int status = require_p256(loaded, error);
    if (status != 0) {
        return status;
    }
    int size = mbedtls_pk_write_pubkey_der(loaded, key->der, sizeof key->der);
    if (size != (int)sizeof key->der) {
        return tls_error(error, -EINVAL, "cannot encode the public key", size);
    }
    return 0;
}

static int parse_key(const uint8_t *bytes, size_t size, mbedtls_pk_context *loaded,
                     struct error *error)
{
    int status = tls_library_start(error);
    if (status != 0) {
        return status;
    }
    status = mbedtls_pk_parse_key(loaded, bytes, size, NULL, 0, tls_random, NULL);
    return status == 0 ? 0 : tls_error(error, -EINVAL, "cannot read the private key", status);
}

int tls_key_load(const struct tls_key *key, mbedtls_pk_context *loaded, struct error *error)
{
    return parse_key(key->der, min_u64(key->size, sizeof key->der), loaded, error);
}

int tls_key_generate(struct tls_key *key, struct error *error)
{
    int status = tls_library_start(error);
    if (status != 0) {
        return status;
    }
    mbedtls_pk_context made;
    mbedtls_pk_init(&made);
    status = mbedtls_pk_setup(&made, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY));
    if (status == 0) {
        status =
            mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(made), tls_random, NULL);
    }
    status = status == 0 ? store_key(&made, key, error)
                         : tls_error(error, -EIO, "cannot make a key", status);
    mbedtls_pk_free(&made);
    return status;
}

int tls_key_public(const struct tls_key *key, struct tls_public_key *public_key,
                   struct error *error)
{
    mbedtls_pk_context loaded;
    mbedtls_pk_init(&loaded);
    int status = tls_key_load(key, &loaded, error);
    if (status == 0) {
        status = tls_public_key_store(&loaded, public_key, error);
    }
    mbedtls_pk_free(&loaded);
    return status;
}

int tls_key_from_pem(const char *text, struct tls_key *key, struct error *error)
{
    mbedtls_pk_context loaded;
    mbedtls_pk_init(&loaded);
    int status = parse_key((const uint8_t *)text, strlen(text) + 1, &loaded, error);
    if (status == 0) {
        status = store_key(&loaded, key, error);
    }
    mbedtls_pk_free(&loaded);
    return status;
}

int tls_public_key_from_pem(const char *text, struct tls_public_key *key, struct error *error)
{
    mbedtls_pk_context loaded;
    mbedtls_pk_init(&loaded);
    int status = mbedtls_pk_parse_public_key(&loaded, (const uint8_t *)text, strlen(text) + 1);
    status = status == 0 ? tls_public_key_store(&loaded, key, error)
                         : tls_error(error, -EINVAL, "cannot read the public key", status);
    mbedtls_pk_free(&loaded);
    return status;
}
