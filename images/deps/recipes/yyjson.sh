# shellcheck shell=bash
one_file_library yyjson src/yyjson.c
cp src/yyjson.h "$PREFIX/include/"
