#!/usr/bin/env bash
# Installs what builds rexec for aarch64 and runs it under emulation. Rust goes in target/cross.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/once.sh
source scripts/once.sh

# Being static, this emulator leaves LD_PRELOAD to the program that it runs.
[[ ${1-} == --only-rust ]] || scripts/need-packages.sh g++-aarch64-linux-gnu qemu-user-static
# Its only other dependency is a C compiler, which the machine has.
once "$PWD/target/cross" from_conda_forge rust=1.94 \
    rust-std-{x86_64,aarch64}-unknown-linux-gnu=1.94 --no-deps
