#include "net/tls/library.h"

#include <mbedtls/error.h>
#include <mbedtls/psa_util.h>

int tls_library_start(struct error *error)
{
    psa_status_t status = psa_crypto_init();
    if (status != PSA_SUCCESS) {
        return error_set(error, -EIO, "cannot start TLS (PSA error %d): is /dev/urandom readable?",
                         (int)status);
    }
    return 0;
}

int tls_random(void *unused, unsigned char *into, size_t size)
{
    return mbedtls_psa_get_random(MBEDTLS_PSA_RANDOM_STATE, into, size);
}

int tls_error(struct error *error, int code, const char *what, int cause)
{
    char text[200];
    mbedtls_strerror(cause, text, sizeof text);
    return error_set(error, code, "%s: %s", what, text);
}
