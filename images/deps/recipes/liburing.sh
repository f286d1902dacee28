# shellcheck shell=bash
./configure --prefix="$PREFIX" --cc="$CC" --cxx=false --use-libc
make -C src ENABLE_SHARED=0
make -C src ENABLE_SHARED=0 install includedir="$PREFIX/include" libdevdir="$PREFIX/lib"
