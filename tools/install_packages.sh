#!/bin/bash
# Installs those Debian or Ubuntu packages that the given lists name and that are missing.
#
# Usage: install_packages.sh LIST...
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu, so I assume that you have the equivalents of: $(cat "$@" | xargs)" >&2
  exit 0
fi

mapfile -t wanted < <(cat "$@")
missing=()
for package in "${wanted[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}" >&2
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq || echo "Some package lists could not be updated; going on with the others" >&2
if ! apt-cache show llvm-19-dev >/dev/null 2>&1; then
  echo "This system's archive has no LLVM 19. Use Debian 12, Ubuntu 24.04 or later, or add LLVM's own apt repository." >&2
  exit 1
fi
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
