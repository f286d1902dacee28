# shellcheck shell=bash
# The two builds that drive the NIC through its own firmware, and so work with any NIC.
cp usr/lib/ipxe/{undionly.kpxe,snponly.efi} "$PREFIX/lib/"
