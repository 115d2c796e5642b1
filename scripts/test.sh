#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and every test. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

# In CI, whatever is missing fails a test.
if [[ -z ${CI-} ]] && ! command -v micromamba >/dev/null; then
    export WITHOUT_CONDA_FORGE=1
    set -- -rfERs "$@"
    echo "There is no micromamba, so the build is for this machine's glibc, and the tests that need" \
        "conda-forge's MPIs, Pythons or glibc are left out. They are listed at the end." >&2
fi

scripts/need-packages.sh build-essential python3-venv
# shellcheck source=scripts/cargo-env.sh
source scripts/cargo-env.sh
# The builds take longest, so they go on while the rest is installed.
{
    # The tests run on the very build that is shipped.
    # shellcheck source=scripts/old-glibc.sh
    source scripts/old-glibc.sh
    # With a job for each core, the preloaded library is built last and alone.
    CARGO_BUILD_JOBS=$(($(nproc) + 2)) scripts/package.sh >/dev/null
    cargo build --quiet --locked --release --workspace --example={call_sites,skew_clock,walks,widen}
    cargo fmt --all --check
} &
builds=$!
trap 'kill "$builds" 2>/dev/null || true' EXIT

packages=(
    python3-pip protobuf-compiler shellcheck linux-perf lammps-examples libjemalloc-dev libgoogle-perftools-dev
    gdb git fzf jq sqlite3 bc xz-utils zstd zsh man-db environment-modules libfuse3-dev iproute2
    libgmp-dev debuginfod curl otf2-tools
    clang libomp-dev libc++abi1-14 cmake pkg-config libtrilinos-kokkos-dev
    "lib$(basename "$(readlink -f /usr/bin/python3)")-testsuite"
)
[[ -n ${CHROMIUM-} ]] || packages+=(chromium fonts-liberation)
command -v node >/dev/null || packages+=(nodejs)
command -v javac >/dev/null || packages+=(default-jdk-headless)
scripts/need-packages.sh "${packages[@]}"
scripts/install-mpis.sh
scripts/install-gpu-libraries.sh
scripts/install-pprof.sh
[[ -n ${WITHOUT_CONDA_FORGE-} ]] || scripts/install-pythons.sh
[[ -d target/venv ]] || python3 -m venv target/venv
PATH=$PWD/target/venv/bin:$PATH
pip install --quiet --disable-pip-version-check --no-compile -r tests/requirements.txt
scripts/perfetto-sql --ui-dir >/dev/null

ruff check --quiet --no-cache
ruff format --quiet --no-cache --check
shellcheck bench/*.sh scripts/*.sh install/*.sh .ci/run
scripts/check_layers.py
# These fill the core that the end of the build leaves idle.
nice -n 19 mypy --cache-dir target/mypy bench install scripts/*.py python/rexec
RUSTFLAGS="--cfg loom" nice -n 19 cargo test --quiet --locked --target-dir target/loom -p rexec-record --test loom
nice -n 19 scripts/check-aarch64.sh
wait "$builds"

# The end-to-end tests sleep a lot, so these go on beside them. Those that need the cores to
# themselves wait for the lock.
{
    flock --shared 3
    renice -n 19 "$BASHPID" >/dev/null
    # shellcheck source=scripts/old-glibc.sh
    source scripts/old-glibc.sh
    shipped=(--quiet --locked --release --workspace)
    cargo clippy "${shipped[@]}" --all-targets --test fuzz -- -D warnings
    RUSTDOCFLAGS="-D warnings" cargo doc "${shipped[@]}" --no-deps
    cargo test "${shipped[@]}" --tests --config scripts/unit-tests.toml
    cargo test "${shipped[@]}" --test fuzz
} 3>target/machine.lock &
builds=$!
pytest --quiet -rfER --numprocesses 3 -m "not builds and not large" "$@"
wait "$builds"
trap - EXIT
