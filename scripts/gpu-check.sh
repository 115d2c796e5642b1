#!/usr/bin/env bash
# Checks built binaries on a real GPU. It needs nvcc or hipcc, and python3, but no cargo or network.
set -euo pipefail
exec env PYTHONPATH="$(dirname "$0")/../tests${PYTHONPATH:+:$PYTHONPATH}" python3 -B -m hardware.check "$@"
