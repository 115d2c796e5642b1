#!/usr/bin/env bash
# Type-checks the crates that have code for aarch64. That needs Rust's library for the target, but
# no C compiler. `scripts/long-test.sh builds` builds them all.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
if [[ -z ${WITHOUT_CONDA_FORGE-} ]]; then
    # It is the oldest Rust that rexec builds with.
    scripts/install-aarch64.sh --only-rust
    PATH=$PWD/target/cross/bin:$PATH
elif [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
    echo "Left out: the type check for aarch64. It needs: rustup target add $target" >&2
    exit 0
fi
# The override keeps zstd's build script from compiling its C.
exec cargo check --quiet --locked --target $target --target-dir target/aarch64 \
    -p rexec-preload -p rexec-embedder \
    --config "target.$target.zstd.rustc-link-lib=[]" --config "build.rustflags=['-Dwarnings']"
