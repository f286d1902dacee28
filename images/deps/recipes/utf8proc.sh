# shellcheck shell=bash
one_file_library utf8proc utf8proc.c -DUTF8PROC_STATIC
cp utf8proc.h "$PREFIX/include/"
