"""The cost of one call, and of one sample."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from model import (
    BARE,
    MPIRUN,
    PROGRAMS,
    REXEC,
    SOURCES,
    Case,
    Run,
    Tool,
    files_hold,
    printed,
    rexec,
)

CALLS = 1_500_000
CHEAP_CALLS = 10_000_000
FUNCTION_CALLS = 9_000_000
PYTHON_CALLS = 900_000
SAMPLE_RATE = 250
SAMPLED_SECONDS = 2

FLOOR = Tool(
    "floor",
    ["env", f"LD_PRELOAD={PROGRAMS / 'floor.so'}"],
    lambda run: bool(re.search(r"floor stamped \d{6}", run.output)),
)
EZTRACE = Tool("EZTrace", ["eztrace", "-t", "openmpi"], files_hold("*_trace/**/*.evt", 4 * CALLS))
HEAPTRACK = Tool("heaptrack", ["heaptrack"], files_hold("heaptrack.*", 100_000))
CLOCK_READS = Tool("two clock reads", [], BARE.recorded, suffix=["clock"])
UFTRACE = Tool(
    "uftrace",
    ["uftrace", "record", "--no-libcall", "--no-event", "-P", "timed_.*"],
    files_hold("uftrace.data/*.dat", 32 * FUNCTION_CALLS),
)
# It takes the place of the command's interpreter.
VIZTRACER = Tool(
    "VizTracer",
    ["sh", "-c", 'exec "$0" -m viztracer --quiet "$@"'],
    files_hold("result.json", 50 * PYTHON_CALLS),
)


def real_tau(row: str, *options: str) -> list[Tool]:
    """None, unless one is on the PATH that is no link to rexec. It is made to count exactly."""
    found = shutil.which("tau_exec")
    if not found or Path(found).resolve().name == "rexec":
        return []
    return [replace(rexec(row), name="TAU", prefix=["env", "TAU_THROTTLE=0", found, *options])]


def callcost(mode: str, calls: int = CALLS) -> list[str]:
    return [str(PROGRAMS / "callcost"), mode, str(calls)]


def one_rank(name: str, command: list[str], *tools: Tool) -> Case:
    return Case(name, "ns a call", [*MPIRUN, "1"], command, [BARE, *tools])


def mpi_cases() -> list[Case]:
    def case(mode: str, sends: int) -> Case:
        row = rf'^"MPI_Send\(\)  " {sends} '
        return one_rank(mode, callcost(mode), FLOOR, EZTRACE, *real_tau(row), rexec(row))

    pingpong = replace(case("pingpong", CALLS // 2), launcher=[*MPIRUN, "2"])
    return [case("mpi", CALLS // 3), case("varied", CALLS // 3), pingpong]


def pattern_cases() -> list[Case]:
    def case(mode: str, function: str, calls: int = CALLS) -> Case:
        row = rf'^"MPI_{function}\(\) *" \d{{6}}'
        ours = [rexec(row), rexec(row, "--no-trace", name="rexec --no-trace")]
        ours.append(Tool("rexec --paused", [REXEC, "--paused"], files_hold("profile.*", 100)))
        peers = [FLOOR] if calls == CHEAP_CALLS else [FLOOR, EZTRACE]
        return one_rank(mode, [str(PROGRAMS / "patterns"), mode, str(calls)], *peers, *ours)

    halo = case("halo", "Isend")
    fortran = [str(PROGRAMS / "halo"), str(CALLS)]
    return [
        replace(halo, group="halo"),
        replace(one_rank("fortran", fortran, *halo.tools[2:4]), group="halo"),
        case("particles", "Isend"),
        case("krylov", "Bcast"),
        case("persistent", "Startall"),
        case("shift", "Sendrecv"),
        case("local", "Type_size", CHEAP_CALLS),
        case("poll", "Iprobe", CHEAP_CALLS),
    ]


def cheap_cases() -> list[Case]:
    row = f"Heap Allocations</name><value>{CHEAP_CALLS // 2 // 10**5}\\d{{5}}<"
    heap = [HEAPTRACK, rexec(row), rexec(row, "-memory", name="rexec -memory")]
    return [
        one_rank("malloc", callcost("malloc", CHEAP_CALLS), *heap),
        # A lock that does not wait leaves no record. The start of a thread does.
        one_rank("mutex", callcost("mutex", CHEAP_CALLS), rexec('^"pthread_create" ')),
    ]


def thread_cases() -> list[Case]:
    """Each thread has a core, and the collector has none to itself."""

    def case(mode: str, calls: int, threads: int, row: str, *options: str) -> Case:
        def recorded(run: Run) -> bool:
            files = run.folder.glob("profile.*")
            return sum(bool(re.search(row, it.read_text(), re.M)) for it in files) == threads

        launcher = [*MPIRUN[:2], "--bind-to", "none", "-np", "1"]
        launcher += ["taskset", "--cpu-list", f"0-{threads - 1}"]
        command = [str(PROGRAMS / "threads"), mode, str(calls), str(threads)]
        tools = [BARE, Tool("rexec", [REXEC, *options], recorded)]
        return Case(f"{mode}-{threads}", "ns a call", launcher, command, tools, group=mode)

    kinds = [
        ("query", 2 * CALLS, rf'^"MPI_Comm_rank\(\)  " {2 * CALLS} '),
        ("message", CALLS, rf'^"MPI_Send\(\)  " {CALLS // 3} '),
        ("heap", CHEAP_CALLS, f"Heap Allocations</name><value>{CHEAP_CALLS // 2}<"),
    ]
    return [case(mode, calls, threads, row) for mode, calls, row in kinds for threads in [1, 2]]


def sample_case() -> Case:
    least = SAMPLE_RATE * SAMPLED_SECONDS * 8 // 10

    def per_sample(run: Run) -> float:
        return printed(run) / SAMPLE_RATE / 1000

    def rexec_has_stacks(run: Run) -> bool:
        export = [REXEC, "export", "-q", "--format", "folded", "-o", "-"]
        lines = subprocess.check_output(export, cwd=run.folder, text=True).splitlines()
        return sum(int(it.split()[-1]) for it in lines if it.count("descend") > 30) >= least

    def gperftools_has_stacks(run: Run) -> bool:
        return any(int(count) >= least for count in re.findall(r"bytes = (\d+)/", run.output))

    perf = f"perf record -q -e cpu-clock:u -F {SAMPLE_RATE} --call-graph dwarf --"
    gperftools = f"LD_PRELOAD=libprofiler.so.0 CPUPROFILE=cpu CPUPROFILE_FREQUENCY={SAMPLE_RATE}"
    tools = [
        BARE,
        # Each of its samples has a copy of the stack, which it unwinds only in its report.
        Tool("perf", perf.split(), files_hold("perf.data", least * 8192)),
        Tool("gperftools", ["env", *gperftools.split()], gperftools_has_stacks),
        Tool("rexec", [REXEC], rexec_has_stacks),
    ]
    command = [str(PROGRAMS / "gaps"), str(SAMPLED_SECONDS)]
    return Case("sample", "µs a sample", ["taskset", "-c", "1"], command, tools, per_sample)


def own_code_cases() -> list[Case]:
    def functions(mode: str, leaves: int) -> Case:
        ours = rexec(rf'^"timed_leaf .*" {leaves} ', "--instrument=timed_*")
        command = [str(PROGRAMS / "functions"), mode, str(FUNCTION_CALLS)]
        return one_rank(mode, command, CLOCK_READS, UFTRACE, ours)

    script = [str(PROGRAMS / "python/bin/python"), str(SOURCES / "functions.py"), str(PYTHON_CALLS)]
    python = one_rank(
        "python", script, VIZTRACER, rexec(rf'^"leaf .*" {PYTHON_CALLS} ', "-Tpython")
    )
    return [functions("leaf", FUNCTION_CALLS), functions("nested", FUNCTION_CALLS // 3 * 2), python]


def cases() -> list[Case]:
    return [
        *pattern_cases(),
        *mpi_cases(),
        *cheap_cases(),
        *thread_cases(),
        sample_case(),
        *own_code_cases(),
    ]
