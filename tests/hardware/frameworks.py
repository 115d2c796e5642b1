"""frameworks.py WAY: work for a real device, from Python."""

import ctypes
import os
import sys
import time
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


def late_import():
    """CUDA starts before PyTorch is there to say which CUPTI it needs."""
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    profiler()


def nccl(is_captured=False):
    from torch import cuda, distributed

    numbers = torch()
    store = Path("store").absolute().as_uri()
    distributed.init_process_group("nccl", init_method=store, rank=0, world_size=1)
    distributed.all_reduce(numbers)
    graph = cuda.CUDAGraph()
    if is_captured:
        with cuda.graph(graph):
            distributed.all_reduce(numbers)
    for _ in range(4):
        graph.replay() if is_captured else distributed.all_reduce(numbers)
    print(numbers[0].item(), flush=True)
    time.sleep(float(os.environ.get("IDLE_SECONDS", 0)))
    del graph
    distributed.destroy_process_group()


def nccl_graph():
    nccl(is_captured=True)


def nccl_devices():
    """Two devices in one process, which then disagree on a count."""
    from torch import cuda, ones

    library = ctypes.CDLL("libnccl.so.2")
    numbers = [ones(1024, device=f"cuda:{device}") for device in range(2)]
    communicators = (ctypes.c_void_p * 2)()
    library.ncclCommInitAll(communicators, 2, None)
    library.ncclGroupStart()
    for handle, tensor, count in zip(communicators, numbers, [1024, 512], strict=True):
        cuda.set_device(tensor.device)
        data, all_of = ctypes.c_void_p(tensor.data_ptr()), ctypes.c_void_p(handle)
        library.ncclAllReduce(data, data, ctypes.c_size_t(count), 7, 0, all_of, None)
    library.ncclGroupEnd()
    print("queued", flush=True)
    time.sleep(60)


globals()[sys.argv[1]]()
