#!/bin/sh
# Fails if the given objects and archives define a global symbol twice. An ordinary link takes the
# first definition in an archive, and never looks at the second.
output=$(mktemp)
trap 'rm -f "$output"' EXIT
ld --relocatable --strip-debug --output "$output" --whole-archive "$@"
