"""Jobs with missing ranks, and jobs on several hosts."""

import itertools
import os
import re

import hatchet
import pytest
from harness import EXAMPLES, REXEC
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.ring import RING
from harness.trace import argument
from harness.truth import assert_true

# Offsets in nanoseconds and drifts in ppm, for ranks 0 to 2.
SKEWS = [(0, 0), (50_000_000, 100), (-50_000_000, -100)]
BARRIERS = f"select *, {argument('ordinal')} as ordinal from calls where name = 'MPI_Barrier'"
FLIGHTS = {
    "messages": "select sender, receiver, tag / 100 as half, arrived - sent as took from arrows",
    "barriers": f"""with barriers as materialized ({BARRIERS})
        select a.process as sender, b.process as receiver, ordinal / 101 as half,
          b.ts + b.dur - a.ts as took
        from barriers a join barriers b using (ordinal) where a.process != b.process""",
}


def test_only_one_of_two_programs_is_recorded(here, mpi):
    ring = build(RING, mpi=mpi)
    recorded = [":", "-np", 2, REXEC, "--callpath", ring]
    result = here.run(*mpi.launch(2), ring, *recorded, env=mpi.environment)
    assert result.stdout.startswith("40 hops round 4 ranks")
    assert "there is nothing from ranks 0-1" in result.stderr

    def check_profiles():
        # pprof counts up from rank 0, and stops at the first that has no file.
        there = itertools.takewhile(lambda r: (here / f"profile.{r}.0.0").exists(), range(9))
        profiles = [here.profile(rank) for rank in there]
        assert [p.calls().get("MPI_Send") for p in profiles] == [None, None, 10, 10]
        assert ["rexec Missing Rank" in p.metadata for p in profiles] == [True, True, False, False]

    check_profiles()
    frame = hatchet.GraphFrame.from_tau(str(here.path)).dataframe
    assert frame[frame["name"].str.startswith("MPI_Send")]["Calls"].sum() == 20
    assert here.query("select sender, receiver, count(*) from arrows group by 1, 2") == [
        [("rank 2", "rank 3", 10)]
    ]
    here.rexec("export", "--format", "tau")
    check_profiles()
    assert here.names("tau-profiles*") == []


def test_a_late_rank_replaces_its_stand_in(here):
    job = {"PMI_SIZE": "2", "PMI_JOBID": "7"}
    here.rexec("true", env=job | {"PMI_RANK": "1"})
    assert "rexec Missing Rank" in here.profile(0).metadata
    here.rexec("true", env=job | {"PMI_RANK": "0"})
    assert "taupreload_main" in here.profile(0).timers


@pytest.mark.parametrize("evidence", ["messages", "barriers"])
def test_skewed_clocks_are_aligned_to_within_the_latency(here, evidence):
    program = build("mpi/exchanges.c", mpi=OPEN_MPI)
    here.mpirun(
        OPEN_MPI, 3, "--comm-matrix", program, *["only barriers"] * (evidence == "barriers")
    )
    barriers = "select process, ts from calls where name = 'MPI_Barrier' order by 1, 2"
    # The quickest flights between two ranks in either half of the run: their slowest and quickest.
    latency = f"""select max(took), min(took) from
        (select min(took) as took from ({FLIGHTS[evidence]}) group by sender, receiver, half)"""
    true_times, [(true_latency, _)] = here.query(barriers, latency)

    for rank, (offset, drift) in enumerate(SKEWS):
        folder = f"rexec.data/latest/rank.{rank}"
        here.run(EXAMPLES / "skew_clock", folder, f"host{rank}", offset, drift)
    result = here.rexec("export", "--format", "perfetto")
    assert "warning" not in result.stderr
    assert re.search(r"3 ranks on 3 hosts \(clocks aligned to within [\d.]+ µs\)", result.stderr)
    times, [(_, quickest)] = here.query(barriers, latency)
    assert quickest > 0

    # Only differences between ranks count: no message says which of the clocks is right.
    errors = [(new[1] - old[1]) for new, old in zip(times, true_times, strict=True)]
    first, *others = errors[:200], errors[200:400], errors[400:]
    # A line that is within the latency in each half is within it between them.
    assert max(abs(other[100] - first[100]) for other in others) <= true_latency
    if evidence == "messages":
        assert_true(here)


def test_equal_pids_on_different_hosts_stay_apart(here):
    as_root = ["--map-root-user"] * (os.geteuid() != 0)
    host = ["unshare", *as_root, "--uts", "--pid", "--fork", "--mount-proc"]
    script = 'hostname "host$OMPI_COMM_WORLD_RANK" && "$@"; exit'
    command = [REXEC, "--comm-matrix", build("mpi/exchanges.c", mpi=OPEN_MPI)]
    # Open MPI's shared memory does not work between hosts.
    env = OPEN_MPI.environment | {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    result = here.run(*OPEN_MPI.launch(3), *host, "sh", "-c", script, "sh", *command, env=env)
    assert "3 ranks on 3 hosts" in result.stderr and "warning" not in result.stderr

    facts = [here.profile(rank).metadata for rank in range(3)]
    assert [fact["Hostname"] for fact in facts] == ["host0", "host1", "host2"]
    assert len({fact["pid"] for fact in facts}) == 1
    assert here.query(
        "select process, count(*) from calls where name = 'MPI_Barrier' group by 1"
    ) == [[(f"rank {rank}", 200) for rank in range(3)]]
    assert_true(here)
