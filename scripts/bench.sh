#!/usr/bin/env bash
# Measures rexec's overhead beside its peers. It needs two idle cores. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh build-essential python3 openmpi-bin libopenmpi-dev eztrace
cargo build --quiet --locked --release
mkdir -p target/bench
for program in callcost steps; do
    mpicc.openmpi -O2 -g -pthread "bench/$program.c" -o "target/bench/$program"
done
mpicc.openmpi -O2 -shared -fPIC bench/floor.c -o target/bench/floor.so
exec python3 bench/compare.py "$@"
