# shellcheck shell=bash
# The options go in the installed header, since they change the layout of public structs.
cat >>include/mbedtls/mbedtls_config.h <<END

/* Several threads shake hands at once, and TLS 1.3 keeps its keys in one global store. */
#define MBEDTLS_THREADING_C
#define MBEDTLS_THREADING_PTHREAD

/* Keys are never written to the working directory. */
#undef MBEDTLS_PSA_CRYPTO_STORAGE_C
#undef MBEDTLS_PSA_ITS_FILE_C
END
make -C library GEN_FILES= static
cp -r include/{mbedtls,psa} "$PREFIX/include/"
cp library/libmbed{tls,x509,crypto}.a "$PREFIX/lib/"
