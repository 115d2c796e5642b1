"""Times workloads bare, under peers and under rexec, in turn, and prints a table of medians."""

import argparse
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "target"
PROGRAMS = BUILD / "bench"
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "core", "-np"]
CALLS = 1_500_000
HEAP_CALLS = 10_000_000
FUNCTION_CALLS = 9_000_000
PYTHON_CALLS = 900_000

# Tells from the folder and the output whether the tool really recorded the run.
Check = Callable[[Path, str], bool]


@dataclass(frozen=True)
class Tool:
    name: str
    prefix: list[str]
    recorded: Check
    suffix: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    name: str
    ranks: int
    command: list[str]
    tools: list[Tool]


def files_hold(pattern: str, least_bytes: int) -> Check:
    return lambda folder, _: sum(f.stat().st_size for f in folder.glob(pattern)) >= least_bytes


def rexec(row: str, *options: str) -> Tool:
    """`row` is a pattern for a line that the profile must have."""

    def recorded(folder: Path, _: str) -> bool:
        return re.search(row, (folder / "profile.0.0.0").read_text(), re.MULTILINE) is not None

    name = " ".join(["rexec", *options])
    return Tool(name, [str(BUILD / "release/rexec"), "-q", *options], recorded)


BARE = Tool("bare", [], lambda folder, output: True)
FLOOR = Tool(
    "floor",
    ["env", f"LD_PRELOAD={PROGRAMS / 'floor.so'}"],
    lambda folder, output: f"floor stamped {CALLS} calls" in output,
)
EZTRACE = Tool("EZTrace", ["eztrace", "-t", "openmpi"], files_hold("*_trace/**/*.evt", 4 * CALLS))
HEAPTRACK = Tool("heaptrack", ["heaptrack"], files_hold("heaptrack.*", 100_000))
CLOCK_READS = Tool("two clock reads", [], BARE.recorded, suffix=["clock"])
UFTRACE = Tool(
    "uftrace",
    ["uftrace", "record", "--no-libcall", "--no-event", "-P", "timed_.*"],
    files_hold("uftrace.data/*.dat", 32 * FUNCTION_CALLS),
)
PYTHON = PROGRAMS / "python/bin/python"
# It takes the place of the command's interpreter.
VIZTRACER = Tool(
    "VizTracer",
    ["sh", "-c", 'exec "$0" -m viztracer --quiet "$@"'],
    files_hold("result.json", 50 * PYTHON_CALLS),
)


def cases() -> list[Case]:
    def callcost(mode: str, calls: int = CALLS) -> list[str]:
        return [str(PROGRAMS / "callcost"), mode, str(calls)]

    def tracers(sends: int) -> list[Tool]:
        return [FLOOR, EZTRACE, rexec(rf'^"MPI_Send\(\)  " {sends} ')]

    steps = str(PROGRAMS / "steps")
    work = subprocess.check_output([*MPIRUN, "1", steps], text=True).strip()
    allocations = f"Heap Allocations</name><value>{HEAP_CALLS // 2 // 10**5}\\d{{5}}<"
    heap_tools = [HEAPTRACK, rexec(allocations), rexec(allocations, "-memory")]
    sampled = r'^"\[SAMPLE\] work .*" \d{2}'
    samplers = [rexec(sampled, "-ebs"), rexec(sampled, "-ebs", "--sample-rate", "1000")]

    def functions(mode: str, leaves: int) -> Case:
        tools = [
            CLOCK_READS,
            UFTRACE,
            rexec(rf'^"timed_leaf .*" {leaves} ', "--instrument=timed_*"),
        ]
        return Case(mode, 1, [str(PROGRAMS / "functions"), mode, str(FUNCTION_CALLS)], tools)

    script = [
        str(PYTHON),
        str(Path(__file__).with_name("functions.py").resolve()),
        str(PYTHON_CALLS),
    ]
    python_tools = [VIZTRACER, rexec(rf'^"leaf .*" {PYTHON_CALLS} ', "-T", "python")]
    return [
        Case("mpi", 1, callcost("mpi"), tracers(CALLS // 3)),
        Case("varied", 1, callcost("varied"), tracers(CALLS // 3)),
        Case("pingpong", 2, callcost("pingpong"), tracers(CALLS // 2)),
        Case("steps", 2, [steps, work, "7000"], [rexec(r'^"MPI_Barrier\(\)  " 7001 ')]),
        Case("malloc", 1, callcost("malloc", HEAP_CALLS), heap_tools),
        Case("compute", 1, [steps, str(int(work) * 7000), "1"], samplers),
        functions("leaf", FUNCTION_CALLS),
        functions("nested", FUNCTION_CALLS // 3 * 2),
        Case("python", 1, script, python_tools),
    ]


def measure(case: Case, tool: Tool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [*MPIRUN, str(case.ranks), *tool.prefix, *case.command, *tool.suffix]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        figure = re.search(r" ([\d.]+) ns/", result.stdout)
        if result.returncode or not figure or not tool.recorded(Path(folder), result.stdout):
            raise SystemExit(f"{tool.name} did not record {case.name}:\n{result.stderr}")
        return float(figure[1])


def report(case: Case, rounds: int) -> None:
    tools = [BARE, *case.tools]
    rows = [[measure(case, tool) for tool in tools] for _ in range(rounds)]
    bare = statistics.median(row[0] for row in rows)
    for tool, times in zip(tools, zip(*rows, strict=True), strict=True):
        median = statistics.median(times)
        # The machine's speed drifts, so each run is compared with the bare one of its round.
        extra = statistics.median(time - row[0] for time, row in zip(times, rows, strict=True))
        added = "" if tool is BARE else f"{extra:.1f} ({extra / bare:+.1%})"
        spread = f"{min(times):.1f} to {max(times):.1f}"
        print(f"| {case.name} | {tool.name} | {median:.1f} | {spread} | {added} |", flush=True)


def main() -> None:
    known = {case.name: case for case in cases()}
    parser = argparse.ArgumentParser(prog="bench.sh", description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("case", nargs="*", help=f"any of {', '.join(known)}; by default all")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not known.keys() >= set(arguments.case):
        parser.error("give known cases, and at least one round")
    print("| Workload | Tool | Median, ns | Range | Added |\n|---|---|---|---|---|")
    for name in arguments.case or known:
        report(known[name], arguments.rounds)


if __name__ == "__main__":
    main()
