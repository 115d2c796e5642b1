"""Ten minutes, 10^9 calls and 50,000 short threads: counts are exact, and memory is flat."""

import re
import time
from collections import Counter
from pathlib import Path

from harness import REXEC
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.processes import COLLECTOR, processes
from harness.same import warnings

ROUNDS, SECONDS = 500, 600
EACH_ROUND = {
    **dict.fromkeys(["MPI_Irecv", "MPI_Send", "MPI_Wait"], 10_000),
    "sem_wait": 970_000,
}


def resident_mebibytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_soak(here):
    command = [*OPEN_MPI.launch(2), REXEC, build("soak.c", mpi=OPEN_MPI), ROUNDS, SECONDS]
    job = here.start(*command, env=OPEN_MPI.environment)
    readings = {"soak": [], COLLECTOR: []}
    for _ in range(SECONDS // 30 - 1):
        time.sleep(30)
        for name, sizes in readings.items():
            sizes.append(max(map(resident_mebibytes, processes(here, name))))
    result = here.finish(job)
    print(result.stderr)
    assert all("the trace has gaps" in warning for warning in warnings(result))

    for name, sizes in readings.items():
        print(f"{name}, MiB every 30 s:", *(f"{size:.1f}" for size in sizes))
        assert max(sizes[3:]) < 1.1 * max(sizes[:3]) + 1
    for rank in range(2):
        counts = [profile.calls() for profile in here.profiles(f"{rank}.*")]
        total = Counter()
        for calls in counts:
            total.update(calls)
        assert {name: total[name] / ROUNDS for name in EACH_ROUND} == EACH_ROUND
        assert sum(calls.get("sem_wait") == 100 for calls in counts) == 50 * ROUNDS
    [[(slices,)]] = here.query("select count(*) from slice")
    print(slices, "slices")
    assert 4_000_000 < slices < 5_500_000
