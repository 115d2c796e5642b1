#!/usr/bin/env bash
# Builds rexec for aarch64 in target/aarch64, as quickly as it can: only the library is optimised.
set -euo pipefail
cd "$(dirname "$0")/.."

export PATH=$PWD/target/cross/bin:$PATH
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
exec cargo build --quiet --locked --release --target aarch64-unknown-linux-gnu \
    --target-dir target/aarch64 -p rexec-profiler -p rexec-preload \
    --config profile.release.opt-level=0 \
    --config profile.release.package.rexec-preload.opt-level=3
