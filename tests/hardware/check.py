"""Checks rexec on a real GPU, and prints what it adds to a launch."""

import argparse
import json
import os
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


def expect_site(run, call, source):
    lines = (SOURCES / source).read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith("// site")]
    [site] = [it["site"] for it in run.gpu["calls"] if (it["call"], it["calls"]) == (call, 100)]
    assert site.endswith(f"({source}:{line})"), f"the launches are at {site}"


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
    expect_site(run, "cudaLaunchKernel", "kernels.cu")
    events, own = sum(map(float, run.stdout.split())), run.gpu["kernels"][0]["seconds"]
    assert abs(own / events - 1) < 0.01, f"{own} s, and by CUDA's events {events} s"
    return f"{own * 1e3:.3f} ms, and by CUDA's events {events * 1e3:.3f} ms"


def graphs():
    run = record(program(), "graph")
    expect((run.warnings, run.kernels(), run.calls["cudaGraphLaunch"]), ([], {"node": 15}, 5))


def a_kill():
    expect(record(program(), "killed", status=-9).kernels(), {"tiny": 500})


def abandoned():
    """The exit may or may not wait for the last six kernels, but none goes uncounted."""
    run = record(program(), "abandoned")
    counted = sum(int(line.split()[2]) for line in run.warnings if " of the kernels " in line)
    expect(sum(run.kernels().values()) + counted, 8)


def managed():
    run = record(program(), "managed")
    moved = {it["name"]: it["bytes"] for it in run.gpu["transfers"]}
    ways = ["Host to Device", "Device to Host"]
    expect([moved.get(f"Memory migration {way}") for way in ways], [1 << 22] * 2)
    [device] = run.gpu["devices"]
    expect(device["bus_id"], run.stdout.strip().lower())
    assert f"GPU-{device['uuid']}" in output("nvidia-smi", "-L").stdout, "no GPU has its UUID"


def shared_gpu():
    """Two ranks as Slurm would start them."""
    here, job = folder(), {"SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "2"}
    command = [options.rexec, "-q", program(), "share"]
    variables = [os.environ | job | {"SLURM_PROCID": rank} for rank in "01"]
    ranks = [subprocess.Popen(command, cwd=here, env=each) for each in variables]
    expect([rank.wait() for rank in ranks], [0, 0])
    findings = json.loads(output(options.rexec, "report", "--json", cwd=here).stdout)["findings"]
    expect([it["ranks"] for it in findings if it["kind"] == "shared_gpu"], [[0, 1]])


def hip():
    built = folder() / "kernels"
    output("hipcc", "-O2", "-g", SOURCES / "kernels.hip", "-o", built)
    run = record(built)
    expect((run.warnings, run.kernels()), ([], {"tiny": 100}))
    expect(sorted(it["bytes"] for it in run.gpu["transfers"]), [2000, 3000, 1 << 20])
    expect([it["bus_id"] for it in run.gpu["devices"]], [run.stdout.strip().lower()])
    expect_site(run, "hipLaunchKernel", "kernels.hip")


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


def late_import():
    """With the toolkit's CUPTI, which is not PyTorch's."""
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    run = record(*FRAMEWORKS, "late_import", flags=["--cupti-path", toolkit])
    expect((run.stdout.split()[-1], [*run.kernels("sin_kernel").values()]), ("7", [25]))


def nccl(way, count):
    run = framework(way)
    calls = [it for it in run.gpu["calls"] if it["call"] == "ncclAllReduce"]
    expect([sum(it[key] for it in calls) for key in ["calls", "bytes"]], [count, 5 * 4 << 20])
    expect(run.calls["ncclAllReduce"], count)


def findings_when_idle(way, lines, **variables):
    """What `rexec status` says some seconds after the program has printed so many lines."""
    here, command = folder(), [options.rexec, "-q", *FRAMEWORKS, way]
    environment = os.environ | variables | {"IDLE_SECONDS": "60"}
    with subprocess.Popen(command, cwd=here, env=environment, stdout=subprocess.PIPE) as job:
        try:
            assert all(job.stdout.readline() for _ in range(lines)), "the program ended early"
            time.sleep(5)
            status = json.loads(output(options.rexec, "status", "--json", cwd=here).stdout)
        finally:
            job.kill()
    return [it["kind"] for it in status["findings"]]


def nccl_status():
    expect(findings_when_idle("nccl", 2, TORCH_NCCL_USE_COMM_NONBLOCKING="1"), [])
    expect(findings_when_idle("nccl_graph", 2), [])


def nccl_devices():
    expect(findings_when_idle("nccl_devices", 1)[:1], ["mismatched_collective"])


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
    "abandoned": (abandoned, None),
    "managed": (managed, None),
    "no-cupti": (without_cupti, None),
    "cupy": (cupy, "cupy"),
    "pytorch": (pytorch, "torch"),
    "torch-profiler": (torch_profiler, "torch"),
    "late-import": (late_import, "torch"),
    "nccl": (partial(nccl, "nccl", 5), "torch"),
    "nccl-graph": (partial(nccl, "nccl_graph", 6), "torch"),
    "nccl-status": (nccl_status, "torch"),
    "overhead": (overhead, None),
}
DEFAULT = [*CHECKS]
# These need two GPUs, or AMD's.
CHECKS |= {
    "nccl-devices": (nccl_devices, "torch"),
    "shared-gpu": (shared_gpu, None),
    "hip": (hip, None),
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
parser.add_argument(
    "check", nargs="*", help=f"any of {', '.join(CHECKS)}; by default up to overhead"
)
options = parser.parse_args()
if unknown := set(options.check) - CHECKS.keys():
    parser.error(f"there is no check {', '.join(unknown)}")
is_nvidias = options.check != ["hip"]
tools = [options.rexec, *(["nvcc", "nvidia-smi"] if is_nvidias else ["hipcc"])]
if missing := [str(it) for it in tools if not shutil.which(it)]:
    sys.exit(f"gpu-check.sh: cannot find {', '.join(missing)}")
if is_nvidias:
    print(output("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").stdout)
with tempfile.TemporaryDirectory() as options.scratch:
    sys.exit(sum(not passes(name) for name in options.check or DEFAULT) > 0)
