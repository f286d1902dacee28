# shellcheck shell=bash
# The kernel and all of its modules, since a config may name any. Debian leaves depmod to the
# machine that installs them.
release=$(basename usr/lib/modules/*)
ln -s usr/lib lib
PATH=$PATH:/usr/sbin depmod --basedir . "$release"
rm -rf "$PREFIX/lib/modules"
mv "usr/lib/modules/$release" "$PREFIX/lib/modules"
cp "boot/vmlinuz-$release" "$PREFIX/lib/vmlinuz"
