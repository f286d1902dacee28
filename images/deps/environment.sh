# shellcheck shell=bash
# What every recipe runs with. A recipe starts in a scratch copy of its unpacked package, and
# installs under $PREFIX. A change to this file rebuilds every dependency.

export CC=$PREFIX/bin/musl-gcc
export CFLAGS="-O2 -g1 -march=x86-64-v2 -fno-omit-frame-pointer -ffunction-sections \
-fdata-sections -ffile-prefix-map=$PREFIX=deps"
export MAKEFLAGS=-j$JOBS
export PKG_CONFIG_LIBDIR=$PREFIX/lib/pkgconfig
unset CPPFLAGS LDFLAGS LIBS MAKELEVEL MFLAGS PKG_CONFIG_PATH

# compile OBJECT SOURCE [FLAG...]
compile() {
    # shellcheck disable=SC2086 # CFLAGS is a list of words
    "$CC" $CFLAGS -c -o "$@"
}

# one_file_library NAME SOURCE [FLAG...] installs libNAME.a.
one_file_library() {
    compile "$1.o" "${@:2}"
    ar rcs "lib$1.a" "$1.o"
    cp "lib$1.a" "$PREFIX/lib/"
}
