#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and every test. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh build-essential python3-venv
# shellcheck source=scripts/cargo-env.sh
source scripts/cargo-env.sh
# The builds take longest, so they go on while the rest is installed.
{
    # The tests run on the very build that is shipped.
    # shellcheck source=scripts/old-glibc.sh
    source scripts/old-glibc.sh
    scripts/package.sh >/dev/null
    cargo build --quiet --locked --release --workspace --example={call_sites,skew_clock,walks,widen}
    cargo fmt --all --check
} &
builds=$!
trap 'kill "$builds" 2>/dev/null || true' EXIT

scripts/need-packages.sh python3-pip shellcheck \
    linux-perf lammps-examples libjemalloc-dev libgoogle-perftools-dev \
    gdb git fzf jq sqlite3 bc xz-utils zstd zsh man-db environment-modules \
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
mypy --cache-dir target/mypy bench install scripts/*.py python/rexec
shellcheck scripts/*.sh install/*.sh .ci/run
wait "$builds"

# The end-to-end tests sleep a lot, so these go on beside them. Those that need the cores to
# themselves wait for the lock.
{
    flock --shared 3
    renice -n 19 "$BASHPID" >/dev/null
    RUSTFLAGS="--cfg loom" cargo test --quiet --locked --target-dir target/loom -p rexec-record --test loom
    # shellcheck source=scripts/old-glibc.sh
    source scripts/old-glibc.sh
    shipped=(--quiet --locked --release --workspace)
    cargo clippy "${shipped[@]}" --all-targets -- -D warnings
    cargo test "${shipped[@]}" --tests --config scripts/unit-tests.toml
    cargo test "${shipped[@]}" --test fuzz
} 3>target/machine.lock &
builds=$!
pytest --quiet --numprocesses 2 -m "not builds" "$@"
wait "$builds"
trap - EXIT
