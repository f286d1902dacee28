# shellcheck shell=bash
# These are the defaults of the options, which Debian's patches make globals (ini_max_line...).
one_file_library inih ini.c -DINI_MAX_LINE=4096 -DINI_ALLOW_MULTILINE=0
cp ini.h "$PREFIX/include/"
