# shellcheck shell=bash
# Only the raft_step core: Weft brings its own disk and network.
autoreconf --install
./configure --prefix="$PREFIX" --disable-shared --disable-uv --without-lz4 --disable-v0 \
    --disable-fixture
make install
