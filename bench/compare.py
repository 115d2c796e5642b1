"""Runs workloads bare, under peers and under rexec, in turn, and prints what each tool costs."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import applications
import calls
import jobs
import results
from model import PROGRAMS, Case, Run, Tool


def measure(case: Case, tool: Tool) -> float:
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as log:
        folder = Path(name)
        for file, text in case.inputs.items():
            (folder / file).write_text(text)
        command = [*case.launcher, *tool.prefix, *case.command, *tool.suffix]
        start = time.perf_counter()
        job = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        watched = case.watch(job) if case.watch else 0
        status, seconds = job.wait(), time.perf_counter() - start
        log.seek(0)
        run = Run(folder, log.read().decode(errors="replace"), seconds, watched)
        if status or not tool.recorded(run):
            raise SystemExit(f"{tool.name} did not record {case.name}:\n{run.output[-2000:]}")
        return (tool.read or case.read)(run)


def compare(cases: list[Case], rounds: int) -> list[results.Result]:
    found = [results.Result(case, {tool.name: [] for tool in case.tools}) for case in cases]
    for number in range(max(1, round(rounds * cases[0].share))):
        for result in found:
            # A run is warmer or colder for the one before it.
            for tool in result.case.tools[:: -1 if number % 2 else 1]:
                result.figures[tool.name].append(measure(result.case, tool))
    return found


def main() -> None:
    known: dict[str, list[Case]] = {}
    for case in [*calls.cases(), *applications.cases(), *jobs.cases()]:
        known.setdefault(case.group or case.name, []).append(case)
    parser = argparse.ArgumentParser(prog="bench.sh", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="long workloads get fewer")
    parser.add_argument("case", nargs="*", help=f"any of {', '.join(known)}; by default all")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not known.keys() >= set(arguments.case):
        parser.error("give known cases, and at least one round")
    print(results.HEADING)
    found = []
    for name in arguments.case or known:
        for result in compare(known[name], arguments.rounds):
            print(results.rows(result), flush=True)
            found.append(result)
    print(f"\n{results.verdicts(found)}")
    if results.draw(found, PROGRAMS / "overhead.png"):
        print(f"\nThe chart is {PROGRAMS / 'overhead.png'}")


if __name__ == "__main__":
    main()
