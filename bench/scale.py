"""Times the reading of ever larger generated recordings, and of a real one beside OTF2's."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from model import BUILD, MPIRUN, PROGRAMS, REXEC

EXAMPLES = BUILD / "release/examples"
SIZES = [(1000, 10**7), (10_000, 10**7), (1000, 10**8), (10_000, 10**8)]
LARGEST = (100_000, 10**8)
ROUNDS = 3
CALLS = 6_000_000
REPLAYED = [(1000, 10**7), (10_000, 10**7), (10_000, 10**8)]
MAX_REPLAY_MIB, MAX_REPLAY_RATIO, MAX_GROWTH = 4096, 3, 12


def measure(folder: Path, *command: str) -> tuple[float, int]:
    """Seconds, and the peak of resident MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss >> 10


def megabytes(folder: Path) -> str:
    return (
        f"{sum(file.stat().st_size for file in folder.rglob('*') if file.is_file()) / 1e6:.0f} MB"
    )


def report(folder: Path) -> tuple[float, int]:
    (folder / "run/index").unlink(missing_ok=True)
    return measure(folder, REXEC, "report", "-q", "run")


def generated(folder: Path) -> None:
    print("| Generated ranks | Events | Size | `report` | Parquet | Its size | One rank's trace |")
    print("|---|---|---|---|---|---|---|")
    for ranks, events in [*SIZES, LARGEST]:
        measure(folder, str(EXAMPLES / "generate"), "run", str(ranks), str(events))
        export = [REXEC, "export", "-q", "run", "--format"]
        results = [
            statistics.median_low(
                report(folder) for _ in range(1 if ranks == LARGEST[0] else ROUNDS)
            ),
            measure(folder, *export, "parquet"),
            measure(folder, *export, "perfetto", "--ranks", "7"),
        ]
        whole, tables, one = (f"{seconds:.2f} s, {peak} MiB" for seconds, peak in results)
        sizes = [megabytes(folder / name) for name in ["run", "rexec.parquet"]]
        print(
            f"| {ranks:,} | {events:,} | {sizes[0]} | {whole} | {tables} | {sizes[1]} | {one} |",
            flush=True,
        )
        shutil.rmtree(folder / "run")


def replayed(folder: Path, sizes: list[tuple[int, int]]) -> None:
    """The sizes' last has ten times the events of the others, by more steps or by more ranks."""
    print("\n| Generated ranks | Events | `report` | `whatif` | Ratio |\n|---|---|---|---|---|")
    rows = []
    for ranks, events in sizes:
        measure(folder, str(EXAMPLES / "generate"), "run", str(ranks), str(events))
        rounds = [
            (report(folder), measure(folder, REXEC, "whatif", "-q", "run")) for _ in range(ROUNDS)
        ]
        (base, _), (seconds, peak) = (statistics.median_low(it) for it in zip(*rounds, strict=True))
        rows.append((seconds, peak, seconds / base))
        cells = f"{base:.2f} s | {seconds:.2f} s, {peak} MiB | {seconds / base:.1f}"
        print(f"| {ranks:,} | {events:,} | {cells} |", flush=True)
        shutil.rmtree(folder / "run")
    seconds, peak, ratio = rows.pop()
    growth = seconds / min(smaller for smaller, *_ in rows)
    print(f"Ten times the events take at most {growth:.1f} times as long.")
    if peak >= MAX_REPLAY_MIB or ratio > MAX_REPLAY_RATIO or growth > MAX_GROWTH:
        raise SystemExit("whatif is over its bounds")


def real(folder: Path) -> None:
    program = [str(PROGRAMS / "callcost"), "pingpong", str(CALLS // 2)]
    measure(folder, *MPIRUN, "2", REXEC, "-q", "--trace-slices", "100", *program)
    subprocess.run(
        [*MPIRUN, "2", "eztrace", "-t", "openmpi", *program],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    [anchor] = folder.glob("*_trace/*.otf2")
    ours = [str(EXAMPLES / "count_calls"), "rexec.data/latest"]
    calls = int(subprocess.check_output(ours, cwd=folder).split()[0])
    if calls < CALLS:
        raise SystemExit(f"only {calls} calls were read")
    readers = [ours, ["taskset", "-c", "0", *ours], ["otf2-print", "--silent", str(anchor)]]
    rounds = [[measure(folder, *reader)[0] for reader in readers] for _ in range(3 * ROUNDS)]
    own, alone, peers = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{calls:,} calls: otf2-print {peers:.3f} s, rexec {own:.3f} s ({peers / own:.1f}x)")
    print(f"rexec on one core: {alone:.3f} s ({peers / alone:.1f}x)\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if "whatif" not in sys.argv[1:]:
            real(Path(name))
            generated(Path(name))
        replayed(Path(name), REPLAYED)
