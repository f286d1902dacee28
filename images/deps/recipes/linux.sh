# shellcheck shell=bash
# The kernel's headers, which musl does not bring. The sanitized build uses them too.
cp -rL usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} "$PREFIX/include/"
