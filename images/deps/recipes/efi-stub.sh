# shellcheck shell=bash
# The program at the front of weft.efi, which hands the other sections to the kernel.
cp usr/lib/systemd/boot/efi/linuxx64.efi.stub "$PREFIX/lib/"
