#!/usr/bin/env bash
# Runs a test that is too long for scripts/test.sh, which must have set the machine up.
set -euo pipefail
cd "$(dirname "$0")/.."

apart=() tests=("tests/long/${1:-}.py")
case ${1:-} in
soak) ;;
builds)
    scripts/install-aarch64.sh
    tests=(-m builds tests/install)
    ;;
slurm)
    scripts/need-packages.sh slurmctld slurmd slurm-client iproute2
    # Slurm needs root. It gets only a loopback and no cgroups, and its processes end with the test.
    # Without a second address, glibc takes IPv4 to be absent.
    prepare='hostname localhost && ip link set lo up && ip address add 127.0.0.2/8 dev lo'
    prepare+=' && mount -t tmpfs none /sys/fs/cgroup'
    apart=(unshare --net --uts --pid --kill-child --mount-proc bash -c "$prepare"' && "$@"; exit' bash)
    ;;
*)
    echo "usage: $0 soak|slurm|builds [PYTEST'S OPTIONS]" >&2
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
