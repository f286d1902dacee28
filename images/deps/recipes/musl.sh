# shellcheck shell=bash
# The C library has a folder of its own, so that the sanitized build can use the other
# dependencies' headers and archives with glibc.
CC=gcc ./configure --prefix="$PREFIX/musl" --disable-shared --enable-wrapper=gcc
make install

cat >"$CC" <<END
#!/bin/sh
exec gcc -specs "$PREFIX/musl/lib/musl-gcc.specs" -static -isystem "$PREFIX/include" "\$@"
END
chmod +x "$CC"
