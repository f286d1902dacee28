#!/bin/bash
# Usage: build.sh DIR [LOCK]
#
# Builds the dependencies in the lock file into DIR, from Debian 13's packages. Only those whose
# recipe, patches, lock line or toolchain have changed are built again. Checkouts can share DIR.
#
#   DIR/bin/musl-gcc  the compiler       DIR/src/NAME       the unpacked package, never built in
#   DIR/include, lib  the libraries      DIR/licences/NAME  its copyright file
#   DIR/versions      what was built     DIR/logs/NAME      the output of its recipe
#   DIR/stamp         changes whenever any of these do
set -euo pipefail

HERE=$(dirname "$(realpath "$0")")
mkdir -p "$1"
PREFIX=$(realpath "$1")
LOCK=$(realpath "${2:-$HERE/lock}")
JOBS=${JOBS:-$(nproc)}
export PREFIX JOBS

readonly SUITE=trixie
readonly KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

declare -a names=()
declare -A kinds packages versions keys

fail() {
    echo "deps: $*" >&2
    exit 1
}

# logged NAME COMMAND... shows the command's output only if it fails.
logged() {
    local log=$PREFIX/logs/$1
    if ! "${@:2}" >"$log" 2>&1; then
        tail -n 40 "$log" >&2
        fail "$1 failed; its whole output is in $log"
    fi
}

# Lists a dependency's patches in order. The Makefile applies lwIP's, in each checkout.
patches() {
    if [[ $1 != lwip && -d $HERE/patches/$1 ]]; then
        printf '%s\n' "$HERE/patches/$1"/*.patch
    fi
}

recipe_text() {
    patches "$1" | xargs -d '\n' cat "$HERE/recipes/$1.sh"
}

read_lock() {
    local name kind package version toolchain
    toolchain=$(
        echo "$PREFIX"
        grep -E '^(linux|musl) ' "$HERE/lock"
        cat "$HERE"/{environment.sh,recipes/linux.sh,recipes/musl.sh}
    )
    while read -r name kind package version; do
        names+=("$name")
        kinds[$name]=$kind
        packages[$name]=$package
        versions[$name]=$version
        keys[$name]=$(sha256sum <<<"$toolchain $package $version $(recipe_text "$name")")
    done < <(grep -vE '^(#|$)' "$LOCK")
}

# Runs apt-get on a state of our own, which leaves the machine's packages and lists alone.
private_apt() {
    local state=$PREFIX/apt
    apt-get -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/parts" \
        -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" \
        -o "Dir::Cache=$state/cache" -o APT::Architecture=amd64 -o Acquire::Retries=3 \
        -o Acquire::Languages=none "$@"
}

# apt checks the index against Debian's keys, and each download against the index.
update_index() {
    local mirror
    # shellcheck disable=SC2016 # apt's placeholder
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' |
        sed '/^cdrom:/d' | sed -n 1p)
    [[ -n $mirror ]] || fail "apt knows no Debian mirror; run 'apt-get update' as root"

    mkdir -p "$PREFIX"/apt/{lists/partial,parts,cache}
    touch "$PREFIX/apt/status"
    printf "%s [signed-by=$KEYRING] %s $SUITE main\n" deb "$mirror" deb-src "$mirror" \
        >"$PREFIX/apt/sources.list"
    logged apt private_apt --error-on=any update
}

# Takes the version that Debian has now, since a point release removes the one before it.
unpack() {
    local name=$1 package=${packages[$1]} source=$PREFIX/src/$1 version
    rm -rf "$source" "$PREFIX/work"
    mkdir "$PREFIX/work"
    cd "$PREFIX/work"

    if [[ ${kinds[$name]} == source ]]; then
        logged "$name" private_apt source --download-only --only-source "$package"
        logged "$name" dpkg-source --no-copy --extract ./*.dsc "$source"
        version=$(dpkg-parsechangelog -l "$source/debian/changelog" -S Version)
        cp "$source/debian/copyright" "$PREFIX/licences/$name"
    else
        logged "$name" private_apt download "$package"
        if [[ ${kinds[$name]} == meta ]]; then
            package=$(dpkg-deb --field ./*.deb Depends | cut -d ' ' -f 1)
            rm ./*.deb
            logged "$name" private_apt download "$package"
        fi
        dpkg-deb --extract ./*.deb "$source"
        version=$(dpkg-deb --field ./*.deb Version)
        cp "$source/usr/share/doc/$package/copyright" "$PREFIX/licences/$name"
    fi
    echo "$version" >"$PREFIX/state/$name.version"
}

build() {
    local name=$1 file
    echo "deps: building $name $(<"$PREFIX/state/$name.version")"
    cd "$PREFIX"
    rm -rf work
    cp -a "src/$name" work
    cd work
    while read -r file; do
        logged "$name" patch --forward --batch -p1 --input "$file"
    done < <(patches "$name")
    # shellcheck disable=SC2016 # expanded by the inner shell
    logged "$name" bash -euxo pipefail -c 'source "$1"; source "$2"' recipe \
        "$HERE/environment.sh" "$HERE/recipes/$name.sh"
    echo "${keys[$name]}" >"$PREFIX/state/$name.key"
}

record_versions() {
    local name version
    for name in "${names[@]}"; do
        version=$(<"$PREFIX/state/$name.version")
        echo "$name $version"
        if [[ $version != "${versions[$name]}" ]]; then
            echo "deps: note: built $name $version, as Debian no longer has ${versions[$name]};" \
                "update $LOCK once the tests pass" >&2
        fi
    done >"$PREFIX/versions"
}

main() {
    local name stale=()
    mkdir -p "$PREFIX"/{bin,include,lib,licences,logs,src,state}
    exec {lock}>"$PREFIX/lock"
    flock "$lock"

    read_lock
    for name in "${names[@]}"; do
        if ! grep -qsxF "${keys[$name]}" "$PREFIX/state/$name.key"; then
            stale+=("$name")
        fi
    done
    if ((${#stale[@]} == 0)) && [[ -e $PREFIX/stamp ]]; then
        return
    fi

    echo "deps: fetching ${stale[*]}"
    rm -f "$PREFIX/stamp"
    update_index
    for name in "${stale[@]}"; do
        rm -f "$PREFIX/state/$name.key"
        unpack "$name"
    done
    for name in "${stale[@]}"; do
        build "$name"
    done
    rm -rf "$PREFIX/work"
    record_versions
    touch "$PREFIX/stamp"
}

main
