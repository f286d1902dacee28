#!/bin/bash
# Usage: install-packages.sh LIST...
#
# Installs the Debian packages in packages/LIST that this machine lacks, with sudo if not root.
set -euo pipefail

cd "$(dirname "$0")/packages"
wanted=$(sed -E 's/[[:space:]]*#.*//; /^$/d' "$@" | sort -u)
# shellcheck disable=SC2016 # dpkg-query's placeholders
installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' |
    sed -n 's/^installed //p' | sort -u)
mapfile -t missing < <(comm -23 <(echo "$wanted") <(echo "$installed"))
if ((${#missing[@]} == 0)); then
    exit 0
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
if ((EUID != 0)); then
    apt=(sudo "${apt[@]}")
fi

echo "Installing ${missing[*]}"
# An unrelated source that is down fails the update. The install then says if that matters.
"${apt[@]}" update || echo "apt-get update failed; trying the package lists that there are" >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}"
