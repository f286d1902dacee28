# shellcheck shell=bash
# Generating llhttp's C source takes Node.js, and Debian's archive links under musl as it is.
cp usr/include/llhttp.h "$PREFIX/include/"
cp usr/lib/x86_64-linux-gnu/libllhttp.a "$PREFIX/lib/"
