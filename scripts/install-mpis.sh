#!/usr/bin/env bash
# Installs the MPI libraries and programs that the tests use.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh openmpi-bin libopenmpi-dev mpich libmpich-dev gfortran
