"""Compares what `rexec whatif` predicts with reruns in which the change is really made.

    whatif.py [--keep FOLDER] [--rounds N] [CASE... | lammps | coz]

With `--keep`, runs that FOLDER already has are predicted from again, and not repeated.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
REXEC = str(ROOT / "target/release/rexec")
SOURCES = ROOT / "tests/programs"
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "-np", "2"]
MAX_ERROR = 0.03


@dataclass(frozen=True)
class Case:
    """A way of one of tests/programs/whatif's programs, and its knob before and after."""

    way: str
    program: str
    what: str
    question: str
    after: float
    before: float = 1


CASES = [
    Case("off_path", "threads", "A function off the critical path", "--faster tuned=50%", 0.5),
    Case("second_path", "threads", "A second path takes over", "--faster tuned=50%", 0.5),
    Case("lock", "threads", "Threads with a lock", "--faster tuned=50%", 0.5),
    Case("condition", "threads", "A producer and a consumer", "--faster tuned=75%", 0.25),
    Case("openmp", "threads", "The caller of an OpenMP region", "--faster solve=50%", 0.5),
    Case("uneven_threads", "threads", "Uneven threads", "--balance", 0),
    Case("uneven_openmp", "threads", "An uneven OpenMP region", "--balance", 0),
    Case("pipeline", "ranks", "A pipeline", "--faster tuned=50%", 0.5),
    Case("eager", "ranks", "Below the eager limit", "--faster tuned=75%", 0.25),
    Case("rendezvous", "ranks", "Above the eager limit", "--faster tuned=75%", 0.25),
    Case("overlap", "ranks", "Non-blocking messages and polls", "--faster tuned=75%", 0.25),
    Case("short_work", "ranks", "Steps of about 70 µs", "--faster tuned_work=30%", 0.7),
    Case("short_steps", "ranks", "The same, paced by a clock", "--faster tuned=30%", 0.7),
    Case("alternating", "ranks", "Imbalance that alternates", "--balance", 0),
    Case("slow_rank", "ranks", "A slow rank", "--ranks 1", 0),
    Case("latency", "ranks", "Added latency", "--latency +100us", 1, before=0),
]


def output(folder: Path, *command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed: {done.stderr}")
    return done.stdout


def run_once(folder: Path, *command: object) -> str:
    """Its output is kept with whatever else it leaves in `folder`."""
    kept = folder / "output"
    if not kept.exists():
        folder.mkdir(parents=True, exist_ok=True)
        kept.write_text(output(folder, *command))
    return kept.read_text()


def predict(folder: Path, question: str) -> dict[str, Any]:
    """The one scenario, with the seconds that it saves and their interval."""
    answers = json.loads(output(folder, REXEC, "whatif", "--json", *question.split()))
    [scenario] = answers["scenarios"]
    if scenario["reason"]:
        raise SystemExit(f"{folder}: {scenario['reason']}")
    return {key: answers["seconds"] - scenario[key] for key in ["seconds", "low", "high"]}


def compile_program(folder: Path, name: str, *flags: str) -> Path:
    compiler = "mpicc.openmpi" if name == "ranks" else "cc"
    source, include = SOURCES / f"whatif/{name}.c", f"-I{ROOT}/api/include"
    if not (folder / name).exists():
        output(folder, compiler, "-O2", "-g", "-fopenmp", include, source, *flags, "-o", name)
    return folder / name


def knobs(folder: Path, cases: list[Case], rounds: int) -> bool:
    """Times are those of the steps alone, since MPI's start-up would hide errors."""
    print(
        "| Program | Question | Before | Predicted | Rerun | Median error | Worst | In interval |"
    )
    print("|---|---|---|---|---|---|---|---|")
    is_accurate = True
    for case in cases:
        launcher = MPIRUN if case.program == "ranks" else []
        command = [*launcher, REXEC, "-q", compile_program(folder, case.program), case.way]
        rows, inside = [], 0
        for number in range(rounds):
            slow, fast = (folder / f"{case.way}.{number}.{it}" for it in ["before", "after"])
            before = float(run_once(slow, *command, case.before))
            rerun = float(run_once(fast, *command, case.after))
            saved = predict(slow, case.question)
            inside += saved["high"] <= before - rerun <= saved["low"]
            predicted = before - saved["seconds"]
            rows.append((predicted / rerun - 1, before, predicted, rerun))
        rows.sort(key=lambda row: abs(row[0]))
        error, *times = rows[len(rows) // 2]
        is_accurate &= abs(error) <= MAX_ERROR
        cells = [f"{1000 * it:.0f} ms" for it in times]
        cells += [f"{error:+.1%}", f"{rows[-1][0]:+.1%}", f"{inside} of {rounds}"]
        print(f"| {case.what} | `{case.question}` | {' | '.join(cells)} |", flush=True)
    return is_accurate


def lammps(folder: Path, rounds: int) -> bool:
    script = (SOURCES / "mpi/lopsided.lammps").read_text()
    (folder / "lopsided.in").write_text(script)
    balance = "balance 1.0 shift x 20 1.0\nrun "
    (folder / "balanced.in").write_text(script.replace("run ", balance))
    rows = []
    for number in range(rounds):
        loops = []
        for name in ["lopsided", "balanced"]:
            command = [*MPIRUN, REXEC, "-q", "lmp", "-log", "none", "-in", folder / f"{name}.in"]
            log = run_once(folder / f"{name}.{number}", *command)
            loops.append(float(re.findall(r"Loop time of (\S+)", log)[0]))
        saved = predict(folder / f"lopsided.{number}", "--balance")["seconds"]
        rows.append((loops[0], loops[0] - saved, loops[1]))
    before, predicted, rerun = (statistics.median(times) for times in zip(*rows, strict=True))
    print(
        f"\nLAMMPS's loop: {before:.2f} s lopsided, {predicted:.2f} s predicted, {rerun:.2f} s with"
        f" its own balance ({predicted / rerun - 1:+.1%})"
    )
    return bool(abs(predicted / rerun - 1) <= 0.1)


def coz(folder: Path) -> None:
    """Coz is told the line and the speed-up, which spares it nearly all its experiments."""
    source = SOURCES / "whatif/progress.c"
    output(folder, "cc", "-O2", "-gdwarf-3", "-pthread", source, "-ldl", "-o", "progress")
    program, lines = folder / "progress", source.read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith("/* tuned */")]
    start = time.perf_counter()
    before = float(output(folder, REXEC, "-q", program, 1, 50))
    ours = predict(folder, "--faster tuned=50%")["seconds"] / before
    middle = time.perf_counter()
    (folder / "profile.coz").unlink(missing_ok=True)
    fixed = ["--fixed-line", f"progress.c:{line}"]
    for speedup in [0, 50]:
        output(folder, "coz", "run", *fixed, "--fixed-speedup", speedup, "---", program, 1, 250)
    end = time.perf_counter()
    pattern = r"speedup=(\S+)\tduration=(\d+).*\nthroughput-point.*delta=(\d+)"
    found = re.findall(pattern, (folder / "profile.coz").read_text())

    def period(speedup: float) -> float:
        own = [(int(ns), int(steps)) for it, ns, steps in found if float(it) == speedup]
        return sum(ns for ns, _ in own) / sum(steps for _, steps in own)

    runs = [[float(output(folder, program, it, 50)) for it in [1, 0.5]] for _ in range(3)]
    real = statistics.median(1 - fast / slow for slow, fast in runs)
    theirs = 1 - period(0.5) / period(0)
    print(f"\nA function 50% faster gains {real:.1%}.")
    print(f"rexec says {ours:.1%} in {middle - start:.1f} s.")
    print(f"Coz says {theirs:.1%} in {end - middle:.1f} s, from {len(found)} experiments.")


def main(folder: Path, names: list[str], rounds: int) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    cases = [case for case in CASES if not names or case.way in names]
    is_accurate = not cases or knobs(folder, cases, rounds)
    if not names or "lammps" in names:
        is_accurate &= lammps(folder, rounds)
    if not names or "coz" in names:
        coz(folder)
    return is_accurate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if not main((options.keep or Path(name)).resolve(), options.names, options.rounds):
            raise SystemExit("a prediction is off by more than is allowed")
