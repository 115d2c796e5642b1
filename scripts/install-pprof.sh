#!/usr/bin/env bash
# Installs Google's pprof in target/pprof. Debian has it only inside Go, of which it is a thirtieth.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/once.sh
source scripts/once.sh

from_go() {
    mkdir "$1"
    cd "$1"
    apt-get -qq download "$(apt-cache depends golang-go | grep -om1 'golang-[0-9.]*-go')"
    dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/pkg/tool/*/pprof' --transform 's,.*/,,'
    rm ./*.deb
}

once "$PWD/target/pprof" from_go
