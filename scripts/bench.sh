#!/usr/bin/env bash
# Measures rexec's overhead beside its peers or, with `scale [whatif]`, how it reads and replays
# large recordings, or with `whatif`, how right its predictions are. It needs two idle cores. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh build-essential python3-venv openmpi-bin libopenmpi-dev eztrace heaptrack \
    uftrace otf2-tools linux-perf libgoogle-perftools4 lammps lammps-examples hpcc \
    coz-profiler gfortran gromacs libpetsc-real-dev libpetsc3.18-dev-examples
# shellcheck source=scripts/once.sh
source scripts/once.sh
once target/bench/python from_pypi viztracer==1.1.1 matplotlib==3.11.2
# shellcheck source=scripts/cargo-env.sh
source scripts/cargo-env.sh
examples=(--example longest_hold --example generate --example count_calls)
cargo build --quiet --locked --release --workspace --bins --lib "${examples[@]}"
[[ ${1-} != whatif ]] || exec python3 bench/whatif.py "${@:2}"
[[ $* != "scale whatif" ]] || exec python3 bench/scale.py whatif
for program in gaps starts; do
    cc -O2 -g "bench/$program.c" -o "target/bench/$program"
done
for program in callcost patterns steps functions threads; do
    mpicc.openmpi -O2 -g -pthread "bench/$program.c" -o "target/bench/$program"
done
mpicc.openmpi -O2 -shared -fPIC bench/floor.c -o target/bench/floor.so
mpifort.openmpi -O2 -g bench/halo.f90 -o target/bench/halo
read -ra petsc <<<"$(pkg-config --cflags --libs petsc)"
mpicc.openmpi -O2 -g /usr/share/petsc/3.18/share/petsc/examples/src/ksp/ksp/tutorials/ex2.c \
    "${petsc[@]}" -o target/bench/ex2
once target/bench/water bench/water.sh
[[ ${1-} != scale ]] || exec python3 bench/scale.py
exec target/bench/python/bin/python bench/compare.py "$@"
