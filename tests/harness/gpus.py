"""The vendors' headers and libraries, and the stand-ins that are compiled against them."""

import json
from contextlib import suppress
from dataclasses import dataclass

from harness import ROOT
from harness.build import build

WHEELS = ROOT / "target/gpu"
NCCLS = [WHEELS / name / "nvidia/nccl" for name in ("nccl", "nccl-newest")]
NVTX = WHEELS / "cuda13/nvidia/cu13/include"
HIP_FLAGS = ["-D__HIP_PLATFORM_AMD__", "-DCL_TARGET_OPENCL_VERSION=300"]

# Each slice of device work, with its track's name and the call that its arrow comes from.
WORK = """(select work.*, track.name as stream, call.name as call, call.ts as launched
    from slice work join track on work.track_id = track.id
    left join flow on slice_in = work.id left join slice call on call.id = slice_out
    where work.category in ('kernel', 'transfer'))"""


def report(here):
    return json.loads(here.rexec("report", "--json").stdout)


def kernels(here):
    return {kernel["name"]: kernel["calls"] for kernel in report(here)["gpu"]["kernels"]}


def transfers(here):
    return {it["name"]: it["bytes"] for it in report(here)["gpu"]["transfers"]}


def library(source, name, *flags):
    """Returns the path that has its `name`. As in the vendors', calls inside it stay there."""
    built = build(f"gpu/{source}", "-shared", "-fPIC", f"-Wl,-soname,{name},-Bsymbolic", *flags)
    return link(built.with_name(name), built)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.symlink_to(target)
    return path


def linking(*libraries):
    return [flag for it in libraries for flag in (it, f"-Wl,-rpath,{it.parent}")]


@dataclass(frozen=True)
class Cuda:
    major: int

    def real(self, pattern):
        return min((WHEELS / f"cuda{self.major}").glob(f"nvidia/*/lib/{pattern}"))

    @property
    def headers(self):
        folders = sorted((WHEELS / f"cuda{self.major}").glob("nvidia/*/include"))
        return [f"-I{folder}" for folder in folders]

    @property
    def driver(self):
        return library("cuda_driver.c", "libcuda.so.1", *self.headers)

    @property
    def cupti(self):
        # CUPTI 13 names no callback without a driver. Their numbers never change.
        names = Cuda(min(self.major, 12)).real("libcupti.so.*")
        flags = [*self.headers, f'-DREAL_CUPTI="{names}"', *linking(self.driver)]
        return library("cupti.c", self.real("libcupti.so.*").name, *flags)

    @property
    def runtime(self):
        return library("cuda_runtime.c", "libcudart.so", *self.headers)

    def job(self, linkage="static"):
        source = ROOT / "tests/programs/gpu/cuda_runtime.c"
        runtime = [source] if linkage == "static" else linking(self.runtime)
        return build("gpu/cuda_job.c", *self.headers, *runtime)

    def environment(self, has_cupti=True):
        """Hides whatever toolkit the machine has."""
        cupti = self.cupti if has_cupti else self.driver.parent
        return {"LD_LIBRARY_PATH": str(self.driver.parent), "REXEC_CUPTI_PATH": str(cupti)}


CUDAS = [Cuda(11), Cuda(12), Cuda(13)]
CUDA = CUDAS[1]
