#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing. On a terminal it asks first.
set -euo pipefail

missing=()
for package in "$@"; do
    state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $state == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
    echo "This script needs Debian or Ubuntu, to install: ${missing[*]}" >&2
    exit 1
fi
if [[ -t 0 ]]; then
    read -r -p "Install ${missing[*]} with apt-get? [y/N] " answer
    if [[ ${answer,,} != y && ${answer,,} != yes ]]; then
        echo "Stopped: these packages are needed." >&2
        exit 1
    fi
fi
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
