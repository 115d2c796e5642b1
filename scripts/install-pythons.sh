#!/usr/bin/env bash
# Installs each version of Python whose frames rexec reads, in target/pythons. Debian has 3.11.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/once.sh
source scripts/once.sh

for version in 3.9 3.10 3.12 3.13 3.14 3.15; do
    once "$PWD/target/pythons/$version" from_conda_forge "python=$version"
done
once "$PWD/target/pythons/3.14t" from_conda_forge python-freethreading=3.14
