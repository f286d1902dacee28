#!/bin/bash
# Usage: first-run.sh WEFT DIR
#
# `make run`: starts a local cluster in DIR, and stores a file in it and reads it back over NFS.
set -euo pipefail

weft=$1
cluster=$2

"$weft" local up "$cluster"
# shellcheck disable=SC1091 # written by the line above
source "$cluster/env"

# A libnfs URL has its options last, so a file's name goes in the middle.
file_url() {
    echo "${WEFT_NFS_URL%%\?*}/$1?${WEFT_NFS_URL#*\?}"
}

# nfs-cp does not overwrite, and the cluster keeps the files of earlier runs.
name=first-run-$(date +%Y%m%d-%H%M%S)-$$
nfs-cp "$weft" "$(file_url "$name")" >/dev/null
nfs-cat "$(file_url "$name")" | cmp - "$weft"

cat <<END

Stored $(stat --format %s "$weft") bytes as $name over NFS, and read the same bytes back.

Use the cluster:
    source $cluster/env
    $weft status
    nfs-ls "\$WEFT_NFS_URL"
    nfs-cp README.md '$(file_url README.md)'

Stop it, keeping its data:
    $weft local down $cluster
END
