#!/usr/bin/env bash
# Installs the MPI libraries and programs that the tests use: Debian's, and others in target/mpis.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh openmpi-bin libopenmpi-dev mpich libmpich-dev gfortran \
    python3-venv python3-mpi4py lammps hpcc libfftw3-dev libfftw3-mpi-dev libfabric-bin

mpis=$PWD/target/mpis
# shellcheck source=scripts/once.sh
source scripts/once.sh

if [[ -z ${WITHOUT_CONDA_FORGE-} ]]; then
    once "$mpis/openmpi5" from_conda_forge openmpi=5.0
    # Debian's gfortran cannot read this MPICH's modules.
    once "$mpis/mpich5" from_conda_forge mpich=5.0 gfortran=15
fi
once "$mpis/intel" from_pypi impi-rt==2021.18.1 impi-devel==2021.18.1
once "$mpis/mpi4py4" from_pypi mpi4py==4.1.2

# mpi4py's wheel asks for MPICH by its usual names, which Debian gives to no library.
mkdir -p "$mpis/mpich4"
for name in libmpi.so libmpi.so.12; do
    ln -sf "$(gcc -print-file-name=libmpich.so.12)" "$mpis/mpich4/$name"
done
