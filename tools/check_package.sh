#!/bin/bash
# Checks what the tarball promises: its size, its contents, that it runs from anywhere, and what it needs of a system.
#
# Usage: check_package.sh TARBALL
set -euo pipefail

readonly most_bytes=25000000
readonly oldest_glibc=2.27

tarball=${1:?name the tarball}
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
tar -xf "$tarball" -C "$top" --strip-components=1

status=0
complain() {
  echo "$*" >&2
  status=1
}

bytes=$(stat -c %s "$tarball")
((bytes <= most_bytes)) || complain "it has $bytes bytes, more than $most_bytes"

for pattern in bin/graphrun 'lib*/libgraphrun.so' include/graphrun/graphrun.h 'lib*/pkgconfig/graphrun.pc' \
  'lib*/cmake/graphrun/graphrun-config.cmake' share/doc/graphrun/LICENSE 'share/doc/graphrun/licenses/llvm*'; do
  compgen -G "$top/$pattern" >/dev/null || complain "it lacks $pattern"
done

for binary in "$top/bin/graphrun" "$top"/lib*/libgraphrun.so; do
  for needed in $(objdump -p "$binary" | awk '$1 == "NEEDED" { print $2 }'); do
    [[ $needed =~ ^(lib(c|m|dl|rt|pthread|graphrun)|ld-linux.*)\.so ]] || complain "${binary##*/} needs $needed"
  done
  while read -r version symbol; do
    printf '%s\n' "$version" $oldest_glibc | sort -VC || complain "${binary##*/} needs glibc $version for $symbol"
  done < <(objdump -T "$binary" | sed -nE 's/.*GLIBC_([0-9.]+)\)? +(.*)/\1 \2/p')
done

env -i "$top/bin/graphrun" --version || complain "the command does not start"
((status != 0)) || echo "$bytes bytes; needs only glibc $oldest_glibc"
exit $status
