"""frameworks.py WAY: work for a real device, from Python."""

import sys
from pathlib import Path


def cupy():
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void from_cupy() {}', "from_cupy")
    for _ in range(25):
        kernel((1,), (1,), ())
    cupy.cuda.Device().synchronize()


def torch():
    import torch

    numbers = torch.ones(1 << 20, device="cuda")
    with torch.cuda.nvtx.range("sines"):
        for _ in range(25):
            numbers.sin_()
    print(numbers[0].item())
    return numbers


def profiler():
    from torch.profiler import ProfilerActivity, profile

    numbers = torch()
    with profile(activities=[ProfilerActivity.CUDA]) as own:
        for _ in range(7):
            numbers.cos_()
        print(numbers[0].item())
    print(sum(row.count for row in own.key_averages() if "cos_kernel" in row.key))


def nccl():
    from torch import distributed

    numbers = torch()
    store = Path("store").absolute().as_uri()
    distributed.init_process_group("nccl", init_method=store, rank=0, world_size=1)
    for _ in range(5):
        distributed.all_reduce(numbers)
    print(numbers[0].item())
    distributed.destroy_process_group()


globals()[sys.argv[1]]()
