#!/usr/bin/env bash
# Builds rexec and profiles a small MPI program on 4 ranks.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v cc >/dev/null || scripts/need-packages.sh build-essential
if ! command -v mpicc >/dev/null || ! command -v mpirun >/dev/null; then
    scripts/need-packages.sh openmpi-bin libopenmpi-dev
fi
cargo build --locked --release
PATH=$PWD/target/release:$PATH
mkdir -p target/demo
mpicc -O2 -g examples/ring_c.c -o target/demo/ring_c
cd target/demo

# Open MPI 4 and 5 otherwise refuse to run as root, or with more ranks than cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
printf '\n$ mpirun -np 4 rexec -T mpi,pthread ./ring_c\n'
mpirun -np 4 rexec -T mpi,pthread ./ring_c

printf '\nOpen %s at https://ui.perfetto.dev\n' "$PWD/rexec.pftrace"
printf 'The TAU profiles are %s\n' "$PWD/profile.*"
