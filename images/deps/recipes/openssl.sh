# shellcheck shell=bash
# Only libcrypto, which reads no config file and loads no code.
./Configure linux-x86_64 no-shared no-dso no-module no-engine no-apps no-tests no-async no-docs \
    no-autoload-config no-legacy no-sock no-ui-console no-quic
make build_generated
make libcrypto.a
mkdir -p "$PREFIX/include/openssl"
cp include/openssl/*.h "$PREFIX/include/openssl/"
cp libcrypto.a "$PREFIX/lib/"
