#!/usr/bin/env bash
# Installs what the GPU tests use: Debian's OpenCL and HIP, and NVIDIA's wheels in target/gpu.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need-packages.sh python3-pip pocl-opencl-icd ocl-icd-opencl-dev clpeak libamdhip64-dev

# shellcheck source=scripts/once.sh
source scripts/once.sh

wheels() {
    python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
        --no-deps --only-binary :all: --target "$@"
}

# The compiler's wheels have headers that the runtime's include.
once target/gpu/cuda11 wheels nvidia-cuda-{runtime-cu11==11.8.89,cupti-cu11==11.8.87,nvcc-cu11==11.8.89}
once target/gpu/cuda12 wheels nvidia-cuda-{runtime-cu12==12.9.79,cupti-cu12==12.9.79,nvcc-cu12==12.9.86,cccl-cu12==12.9.27}
once target/gpu/cuda13 wheels nvidia-cuda-{runtime==13.5.76,cupti==13.5.76,crt==13.5.79} nvidia-nvtx==13.5.76
once target/gpu/nccl wheels nvidia-nccl-cu11==2.21.5
once target/gpu/nccl-newest wheels nvidia-nccl-cu13==2.32.7
