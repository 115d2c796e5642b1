#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and every test. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh build-essential
# The builds take longest, so they go on while the rest is installed.
{
    cargo build --quiet --locked --release --bins --lib --example walks --example widen
    cargo test --quiet --locked --release --test fuzz
    cargo fmt --all --check
} &
builds=$!
trap 'kill "$builds" 2>/dev/null || true' EXIT

scripts/need-packages.sh python3-venv python3-pip shellcheck \
    linux-perf lammps-examples libjemalloc-dev libgoogle-perftools-dev \
    gdb git fzf jq sqlite3 bc xz-utils zstd \
    clang libomp-dev libc++abi1-14 cmake pkg-config libtrilinos-kokkos-dev
[[ -n ${CHROMIUM-} ]] || scripts/need-packages.sh chromium fonts-liberation
scripts/need-packages.sh "lib$(basename "$(readlink -f /usr/bin/python3)")-testsuite"
command -v node >/dev/null || scripts/need-packages.sh nodejs
command -v javac >/dev/null || scripts/need-packages.sh default-jdk-headless
scripts/install-mpis.sh
scripts/install-gpu-libraries.sh
scripts/install-pythons.sh
[[ -d target/venv ]] || python3 -m venv target/venv
PATH=$PWD/target/venv/bin:$PATH
pip install --quiet --disable-pip-version-check -r tests/requirements.txt
scripts/perfetto-sql --ui-dir >/dev/null

ruff check --quiet --no-cache
ruff format --quiet --no-cache --check
mypy --cache-dir target/mypy bench scripts/*.py python/rexec
shellcheck scripts/*.sh .ci/run
rm -rf target/wheels
maturin build --quiet --locked --manifest-path python/Cargo.toml
wait "$builds"

# The end-to-end tests sleep a lot, so these go on beside them. Those that need the cores to
# themselves wait for the lock.
{
    flock --shared 3
    renice -n 19 "$BASHPID" >/dev/null
    cargo clippy --quiet --locked --workspace --all-targets -- -D warnings
    cargo test --quiet --locked --tests
    RUSTFLAGS="--cfg loom" cargo test --quiet --locked --target-dir target/loom -p rexec-record --test loom
} 3>target/machine.lock &
builds=$!
pytest --quiet --numprocesses 2 "$@"
wait "$builds"
trap - EXIT
