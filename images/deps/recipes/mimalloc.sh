# shellcheck shell=bash
# An object and not an archive: the linker then takes all of malloc's family from it.
compile "$PREFIX/lib/mimalloc.o" src/static.c -Iinclude -DNDEBUG -DMI_MALLOC_OVERRIDE \
    -DMI_LIBC_MUSL -DMI_STATIC_LIB -fno-builtin-malloc -ftls-model=local-exec
cp include/mimalloc.h "$PREFIX/include/"
