#!/usr/bin/env bash
# Makes the tarball and the wheel in target/dist. Both run on glibc 2.17 and later.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v cc >/dev/null || scripts/need-packages.sh build-essential
python3 -c 'import ensurepip' 2>/dev/null || scripts/need-packages.sh python3-venv
# shellcheck source=scripts/old-glibc.sh
source scripts/old-glibc.sh
once target/hatchling from_pypi hatchling==1.33.0

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
name=rexec-profiler-$version-$machine
rm -rf target/dist
tree=target/dist/$name
scripts/stage.sh "$tree"
install -m 644 install/setup-env.sh LICENSE README.md "$tree"
install -D -m 644 install/modulefile "$tree/share/modulefiles/rexec"
cp -R docs examples "$tree"
tar --create --gzip --owner=0 --group=0 --file "$tree.tar.gz" --directory target/dist "$name"
rm -r "$tree"

target/hatchling/bin/hatchling build --target wheel --directory target/dist
echo "$tree.tar.gz"
