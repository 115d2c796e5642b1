"""What a benchmark is made of."""

import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
BUILD = SOURCES.parent / "target"
PROGRAMS = BUILD / "bench"
REXEC = str(BUILD / "release/rexec")
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "core", "-np"]


@dataclass(frozen=True)
class Run:
    folder: Path
    output: str
    seconds: float
    # Whatever the case's watcher found.
    watched: float = 0


# Tells whether the tool really recorded the run.
Check = Callable[[Run], bool]
Reading = Callable[[Run], float]


def printed(run: Run) -> float:
    [figure] = re.findall(r" ([\d.]+) ns/", run.output)
    return float(figure)


@dataclass(frozen=True)
class Tool:
    name: str
    prefix: list[str]
    recorded: Check
    suffix: list[str] = field(default_factory=list)
    # In place of the case's.
    read: Reading | None = None
    # Its figure is already a difference from a bare run.
    is_cost: bool = False


@dataclass(frozen=True)
class Case:
    """If its first tool is `BARE`, the others' figures are what they add to that."""

    name: str
    unit: str
    launcher: list[str]
    command: list[str]
    tools: list[Tool]
    read: Reading = printed
    # Files that it needs, by name.
    inputs: dict[str, str] = field(default_factory=dict)
    watch: Callable[[subprocess.Popen[bytes]], float] | None = None
    # Of the rounds that are asked for.
    share: float = 1
    # Cases of one group share each round, so that their figures can be compared.
    group: str = ""


BARE = Tool("bare", [], lambda run: True)


def bytes_in(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def files_hold(pattern: str, least_bytes: int) -> Check:
    return lambda run: bytes_in(run.folder, pattern) >= least_bytes


def profile_has(row: str, thread: int = 0) -> Check:
    def check(run: Run) -> bool:
        text = (run.folder / f"profile.0.0.{thread}").read_text()
        return re.search(row, text, re.MULTILINE) is not None

    return check


def rexec(row: str, *options: str, name: str = "rexec") -> Tool:
    """`row` is a pattern for a line that the main thread's profile must have."""
    return Tool(name, [REXEC, *options], profile_has(row))


def seconds_of(folder: Path, *command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - start
