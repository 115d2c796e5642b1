"""What a job pays: at its start, in a step, in memory, in bytes, and for its trace."""

import contextlib
import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from applications import HPCC_ORDER, MELT_STEPS, TWO_RANKS, hpcc, melt
from calls import CALLS, EZTRACE, callcost, real_tau
from model import (
    BARE,
    BUILD,
    MPIRUN,
    PROGRAMS,
    REXEC,
    Case,
    Run,
    Tool,
    bytes_in,
    files_hold,
    printed,
    profile_has,
    rexec,
    seconds_of,
)

STEPS = 30_000


def start_case() -> Case:
    tools = [BARE, *real_tau("TAU application", "-T", "serial"), rexec("TAU application")]
    launcher = [str(PROGRAMS / "starts")]
    return Case("true", "ms", launcher, ["/bin/true"], tools, lambda run: printed(run) / 1e6)


def step_cases() -> list[Case]:
    def longest_hold(run: Run) -> float:
        command = [str(BUILD / "release/examples/longest_hold"), "rexec.data/latest"]
        return float(subprocess.check_output(command, cwd=run.folder).split()[0])

    command = [str(PROGRAMS / "steps"), str(STEPS)]
    ours = rexec(rf'^"MPI_Barrier\(\)  " {STEPS + 1} ')
    unsampled = replace(ours, name="rexec, no samples", prefix=[REXEC, "--disable", "sampling"])
    case = Case("steps", "ns a step", TWO_RANKS, command, [BARE, ours, unsampled])
    return [case, replace(case, name="hold", unit="µs", tools=[ours], read=longest_hold, share=0.5)]


def resident_mib(job: subprocess.Popen[bytes]) -> float:
    """The most that the ranks and their collectors hold together, for each rank. Pages that they
    share count for each. The end is left out, when the ranks are gone or wait for the outputs."""
    folder, readings = Path(f"/proc/{job.pid}/cwd").resolve(), []
    while job.poll() is None:
        total, is_running = 0, False
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if int(process.name) != job.pid and (process / "cwd").resolve() == folder:
                    status = (process / "status").read_text()
                    total += sum(map(int, re.findall(r"VmRSS:\s*(\d+)", status)))
                    is_running |= status.startswith("Name:\tlmp") and "(running)" in status
        readings += [total] * is_running
        time.sleep(0.25)
    return max(readings[:-1]) / 2 / 1024


def memory_case() -> Case:
    case = replace(melt(MELT_STEPS), name="memory", unit="MiB a rank", share=0.1)
    return replace(case, watch=resident_mib, read=lambda run: run.watched)


def otf2_anchor(run: Run) -> Path:
    [anchor] = run.folder.glob("*_trace/*.otf2")
    return anchor


def size_cases() -> list[Case]:
    def ours(run: Run) -> float:
        profiles = "".join(file.read_text() for file in run.folder.glob("profile.*"))
        calls = sum(map(int, re.findall(r'(?m)^"MPI_\w+\(\) *" (\d+) ', profiles)))
        return bytes_in(run.folder, "rexec.data/latest/**/*") / calls

    def theirs(run: Run) -> float:
        count = ["sh", "-c", 'otf2-print "$0" 2>/dev/null | grep -c ^ENTER', str(otf2_anchor(run))]
        return bytes_in(run.folder, "*_trace/**/*") / int(subprocess.check_output(count))

    def case(job: Case) -> Case:
        peer = replace(EZTRACE, recorded=files_hold("*_trace/**/*.evt", 100_000), read=theirs)
        tools = [peer, replace(job.tools[-1], read=ours)]
        return replace(job, name=f"{job.name}-size", unit="bytes a call", tools=tools, share=0)

    return [case(melt(MELT_STEPS)), case(hpcc(HPCC_ORDER))]


def export_cases() -> list[Case]:
    one_core = ["taskset", "-c", "1"]

    def ours(run: Run) -> float:
        export = [REXEC, "export", "-q", "--format", "perfetto"]
        return seconds_of(run.folder, *one_core, *export) * 1e9 / CALLS

    def theirs(run: Run) -> float:
        return seconds_of(run.folder, *one_core, "otf2-print", otf2_anchor(run)) * 1e9 / CALLS

    recorded = profile_has(rf'^"MPI_Send\(\)  " {CALLS // 3} ')
    tools = [
        replace(EZTRACE, name="otf2-print", read=theirs),
        Tool("rexec", [REXEC], recorded, read=ours),
    ]
    return [
        Case(f"{mode}-export", "ns a call", [*MPIRUN, "1"], callcost(mode), tools, share=1 / 3)
        for mode in ["mpi", "varied"]
    ]


def cases() -> list[Case]:
    return [start_case(), *step_cases(), memory_case(), *size_cases(), *export_cases()]
