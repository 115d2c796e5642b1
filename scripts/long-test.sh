#!/usr/bin/env bash
# Runs a test that is too long for scripts/test.sh, which must have set the machine up.
set -euo pipefail
cd "$(dirname "$0")/.."

apart=() tests=("tests/long/${1:-}.py")
case ${1:-} in
soak) ;;
large) tests=(-m large) ;;
builds)
    scripts/install-aarch64.sh
    tests=(-m builds tests/install)
    ;;
jits)
    scripts/need-packages.sh python3-numba
    # shellcheck source=scripts/once.sh
    source scripts/once.sh
    once "$PWD/target/julia" from_conda_forge julia
    ;;
slurm)
    scripts/need-packages.sh slurmctld slurmd slurm-client iproute2
    apart=(scripts/slurm-sandbox.sh)
    ;;
*)
    echo "usage: $0 soak|large|slurm|jits|builds [PYTEST'S OPTIONS]" >&2
    exit 2
    ;;
esac
# shellcheck source=scripts/cargo-env.sh
source scripts/cargo-env.sh
(
    # shellcheck source=scripts/old-glibc.sh
    source scripts/old-glibc.sh
    cargo build --quiet --locked --release --workspace
)
exec "${apart[@]}" target/venv/bin/pytest --quiet -rP "${tests[@]}" "${@:2}"
