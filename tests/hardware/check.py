"""Checks rexec on a real NVIDIA GPU, and prints what it adds to a launch."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from harness import REXEC
from harness.profiles import Profile

SOURCES = Path(__file__).resolve().parent
FRAMEWORKS = [sys.executable, SOURCES / "frameworks.py"]
SPIN = "void spin<long long>(long long)"
MAX_NS_ADDED = 3000


def output(*command, cwd=None, status=0):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=240)
    assert result.returncode == status, f"{command} gave {result.returncode}:\n{result.stderr}"
    return result


def expect(found, wanted):
    assert found == wanted, f"found {found}, and not {wanted}"


@dataclass
class Run:
    stdout: str
    warnings: list
    gpu: dict
    calls: dict

    def kernels(self, part=""):
        return {it["name"]: it["calls"] for it in self.gpu["kernels"] if part in it["name"]}


def folder():
    return Path(tempfile.mkdtemp(dir=options.scratch))


def record(*command, flags=(), status=0):
    here = folder()
    result = output(options.rexec, "-q", *flags, *command, cwd=here, status=status)
    for _ in range(100):  # After a kill, the outputs come a moment later.
        if (here / "rexec.pftrace").exists():
            break
        time.sleep(0.1)
    gpu = json.loads(output(options.rexec, "report", "--json", cwd=here).stdout)["gpu"]
    assert gpu, f"no use of the device was recorded:\n{result.stderr}"
    warnings = [line for line in result.stderr.splitlines() if line.startswith("rexec:")]
    return Run(result.stdout, warnings, gpu, Profile(here / "profile.0.0.0").calls())


@cache
def program(runtime="static"):
    built, toolkit = folder() / "kernels", Path(shutil.which("nvcc")).resolve().parents[1]
    flags = ["-O2", "-g", "-arch=native", f"--cudart={runtime}", "-ldl"]
    paths = [f"-Xlinker=-rpath={toolkit / name}" for name in ["lib64", "lib"]]
    output("nvcc", SOURCES / "kernels.cu", "-o", built, *flags, *paths)
    return built


def counts_and_times(runtime):
    run = record(program(runtime), "work")
    expect(run.warnings, [])
    expect(run.kernels(), {SPIN: 11, "tiny": 100})
    wanted = {"cudaLaunchKernel": 111, "cudaStreamSynchronize": 10, "cudaMemcpy": 2, "spinning": 1}
    expect({name: run.calls.get(name) for name in wanted}, wanted)
    expect(sorted(it["bytes"] for it in run.gpu["transfers"]), [2000, 3000, 1 << 20])
    assert run.gpu["peak_bytes"] >= 1 << 20, f"the peak is {run.gpu['peak_bytes']} bytes"
    [wait] = [it["site"] for it in run.gpu["calls"] if it["call"] == "cudaStreamSynchronize"]
    assert "kernels.cu:" in wait, f"the wait is at {wait}"
    events, own = sum(map(float, run.stdout.split())), run.gpu["kernels"][0]["seconds"]
    assert abs(own / events - 1) < 0.01, f"{own} s, and by CUDA's events {events} s"
    return f"{own * 1e3:.3f} ms, and by CUDA's events {events * 1e3:.3f} ms"


def graphs():
    run = record(program(), "graph")
    expect((run.warnings, run.kernels(), run.calls["cudaGraphLaunch"]), ([], {"node": 15}, 5))


def a_kill():
    expect(record(program(), "killed", status=-9).kernels(), {"tiny": 500})


def without_cupti():
    run = record(program(), "work", flags=["--cupti-path", folder()])
    expect((len(run.warnings), run.calls.get("cuLaunchKernel")), (1, 111))


def framework(way):
    run = record(*FRAMEWORKS, way)
    expect(run.stdout, output(*FRAMEWORKS, way, cwd=folder()).stdout)
    return run


def cupy():
    expect(framework("cupy").kernels(), {"from_cupy": 25})


def pytorch():
    run = framework("torch")
    expect((run.warnings, [*run.kernels("sin_kernel").values()], run.calls["sines"]), ([], [25], 1))


def torch_profiler():
    run = framework("profiler")
    expect((run.stdout.split()[-1], [*run.kernels("sin_kernel").values()]), ("7", [25]))
    expect(["began to use CUPTI" in warning for warning in run.warnings], [True])


def nccl():
    calls = [it for it in framework("nccl").gpu["calls"] if it["call"] == "ncclAllReduce"]
    expect([sum(it[key] for it in calls) for key in ["calls", "bytes"]], [5, 5 * 4 << 20])


def overhead():
    bare, added = [], []
    for _ in range(7):
        bare.append(float(output(program(), "many").stdout))
        run = record(program(), "many")
        expect(run.kernels(), {"tiny": 201_000})
        added.append(float(run.stdout) - bare[-1])
    cost = statistics.median(added)
    figures = f"{cost:.0f} ns added to a launch of {statistics.median(bare):.0f} ns"
    assert cost <= MAX_NS_ADDED, figures
    return f"{figures} (from {min(added):.0f} to {max(added):.0f})"


# Each with the Python module that it needs.
CHECKS = {
    "static": (partial(counts_and_times, "static"), None),
    "shared": (partial(counts_and_times, "shared"), None),
    "graphs": (graphs, None),
    "kill": (a_kill, None),
    "no-cupti": (without_cupti, None),
    "cupy": (cupy, "cupy"),
    "pytorch": (pytorch, "torch"),
    "torch-profiler": (torch_profiler, "torch"),
    "nccl": (nccl, "torch"),
    "overhead": (overhead, None),
}


def passes(name):
    check, module = CHECKS[name]
    try:
        assert not module or find_spec(module), f"it needs the Python module {module}"
        print(f"ok      {name:15}{check() or ''}", flush=True)
        return True
    except Exception as error:
        cause = error if isinstance(error, AssertionError) else traceback.format_exc()
        print(f"FAILED  {name:15}{cause}", flush=True)
        return False


parser = argparse.ArgumentParser(prog="gpu-check.sh", description=__doc__)
parser.add_argument("--rexec", type=lambda it: Path(it).resolve(), default=REXEC)
parser.add_argument("check", nargs="*", help=f"any of {', '.join(CHECKS)}; by default all")
options = parser.parse_args()
if unknown := set(options.check) - CHECKS.keys():
    parser.error(f"there is no check {', '.join(unknown)}")
if missing := [str(it) for it in [options.rexec, "nvcc", "nvidia-smi"] if not shutil.which(it)]:
    sys.exit(f"gpu-check.sh: cannot find {', '.join(missing)}")
print(output("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").stdout)
with tempfile.TemporaryDirectory() as options.scratch:
    sys.exit(sum(not passes(name) for name in options.check or CHECKS) > 0)
