#!/usr/bin/env bash
# Runs a test that is too long for scripts/test.sh, which must have set the machine up.
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
soak) apart=() ;;
slurm)
    scripts/need-packages.sh slurmctld slurmd slurm-client iproute2
    # Slurm needs root. It gets only a loopback, and its processes end with the test.
    apart=(unshare --net --pid --fork --mount-proc sh -c 'ip link set lo up && "$@"' sh)
    ;;
*)
    echo "usage: $0 soak|slurm [PYTEST'S OPTIONS]" >&2
    exit 2
    ;;
esac
cargo build --quiet --locked --release
exec "${apart[@]}" target/venv/bin/pytest --quiet -rP "tests/long/$1.py" "${@:2}"
