# shellcheck shell=bash
make -f Makefile.unx CC="$CC" DEBUG= D="" CFLAGS_="$CFLAGS" lib isa-l.h
mkdir -p "$PREFIX/include/isa-l"
cp include/*.h "$PREFIX/include/isa-l/"
cp isa-l.h "$PREFIX/include/"
cp bin/isa-l.a "$PREFIX/lib/libisal.a"
