# shellcheck shell=bash
meson setup out --prefix="$PREFIX" --libdir=lib --buildtype=plain --default-library=static \
    --wrap-mode=nodownload --auto-features=disabled -Dtests=false
ninja -C out -j"$JOBS" src/libnvme.a src/libnvme-mi.a
meson install -C out --no-rebuild
